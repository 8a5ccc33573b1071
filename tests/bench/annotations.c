/* What a range costs, with the annotations library preloaded. Kokkos' part is left out: its callbacks are called directly. */
#include "../c/check.h"

#include <dlfcn.h>
#include <roctx.h>
#include <time.h>

enum { CALLS = 2000, ROUNDS = 301 };

static double cpu_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

#define TIMED(statement)                                                                              \
    do {                                                                                              \
        double start = cpu_ns();                                                                      \
        for (int call = 0; call < CALLS; call++)                                                      \
            statement;                                                                                \
        printf("%f ", (cpu_ns() - start) / CALLS);                                                    \
    } while (0)

/* Prints for each round: a region by name, roctx's two kinds of range, and Kokkos' region and kernel. */
int main(void) {
    const char *name = "assemble matrix";
    void (*init)(int, uint64_t, uint32_t, void *) = dlsym(RTLD_DEFAULT, "kokkosp_init_library");
    void (*push)(const char *) = dlsym(RTLD_DEFAULT, "kokkosp_push_profile_region");
    void (*pop)(void) = dlsym(RTLD_DEFAULT, "kokkosp_pop_profile_region");
    void (*begin)(const char *, uint32_t, uint64_t *) = dlsym(RTLD_DEFAULT, "kokkosp_begin_parallel_for");
    void (*end)(uint64_t) = dlsym(RTLD_DEFAULT, "kokkosp_end_parallel_for");
    smitap *node = open_node();
    uint64_t id;
    CHECK(init && push && pop && begin && end);
    init(0, 20210225, 0, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        TIMED(OK(smitap_region_begin(node, "assemble vector") || smitap_region_end(node, "assemble vector")));
        TIMED((roctxRangePushA(name), roctxRangePop()));
        TIMED(roctxRangeStop(roctxRangeStartA(name)));
        TIMED((push(name), pop()));
        TIMED((begin(name, 0, &id), end(id)));
        putchar('\n');
        usleep(10000);
    }
}
