/* A program that is profiled through PAPI's high-level API. It empties the file that it is given, in its region. */
#include <papi.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (PAPI_hl_region_begin("work") != PAPI_OK || (argc > 1 && truncate(argv[1], 0) != 0)) return 1;
    usleep(100000);
    return PAPI_hl_region_end("work") != PAPI_OK || PAPI_hl_stop() != PAPI_OK;
}
