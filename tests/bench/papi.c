/* Times the standard set through PAPI. It takes the arguments of reads.c, with "papi" as the way. */
#include <papi.h>

#include "standard.h"

static int set = PAPI_NULL;

static void open_papi(void) {
    REQUIRE(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT && PAPI_create_eventset(&set) == PAPI_OK);
    for (size_t n = 0; n < gpus * PER_GPU; n++) REQUIRE(PAPI_add_named_event(set, names[n]) == PAPI_OK);
    REQUIRE(PAPI_start(set) == PAPI_OK);
}

static void read_papi(void) {
    long long values[MAX_GPUS * PER_GPU];
    REQUIRE(PAPI_read(set, values) == PAPI_OK);
}

int main(int argc, char **argv) {
    static struct way ways[] = {{.name = "floor", .read = read_floor}, {.name = "papi", .read = read_papi}};
    REQUIRE(argc > 1);
    find_standard_set("amd_smi:::");
    double start = now();
    if (strcmp(argv[argc - 1], "init") == 0) {
        REQUIRE(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
    } else {
        open_papi();
        read_papi();
    }
    if (strcmp(argv[1], "steady") == 0) {
        open_floor();
        compare(ways, 2);
    } else {
        printf("%s %f\n", argv[argc - 1], now() - start);
    }
    return 0;
}
