/* Regions with many names: names COUNT [CALLS OF EACH].
 * It prints the ns for a name's first call, and for a later call by name and by id. */
#include "../c/check.h"

#include <time.h>

enum { NAME_BYTES = 40 };

static double cpu_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
    CHECK(argc >= 2);
    uint32_t count = (uint32_t)atoi(argv[1]);
    uint32_t later = argc > 2 ? count * (uint32_t)atoi(argv[2]) / 2 : 1 << 19;
    char(*names)[NAME_BYTES] = calloc(count, NAME_BYTES);
    smitap *node = open_node();
    for (uint32_t n = 0; n < count; n++)
        snprintf(names[n], NAME_BYTES, "solver/level %u/smooth", n);
    OK(smitap_regions_start(node, NULL, 0, 0, NULL));

    const uint32_t calls[] = {count, later, later};
    for (int way = 0; way < 3; way++) {
        double start = cpu_ns();
        for (uint32_t call = 0; call < calls[way]; call++) {
            uint32_t n = call % count;
            if (way < 2)
                OK(smitap_region_begin(node, names[n]) || smitap_region_end(node, names[n]));
            else
                OK(smitap_region_begin_id(node, n) || smitap_region_end_id(node, n));
        }
        printf("%f ", (cpu_ns() - start) / calls[way]);
    }
    smitap_close(node);
    free(names);
}
