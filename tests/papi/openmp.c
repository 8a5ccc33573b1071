/* Four OpenMP threads that are in a region of PAPI's high-level API at once. Its argument is a shell command, which runs
 * while they are. */
#include "check.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);
#pragma omp parallel num_threads(4)
    {
        OK(PAPI_hl_region_begin("work"));
#pragma omp barrier
#pragma omp single
        GIVES(system(argv[1]), 0);
        OK(PAPI_hl_region_end("work"));
    }
    return 0;
}
