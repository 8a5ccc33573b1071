/* PAPI's calls in real time, on a simulated GPU that draws a steady 400 W. */
#include <limits.h>
#include <stdint.h>
#include <sys/resource.h>

#include "check.h"

enum { WATTS = 400, THRESHOLD_UJ = 8000000 };

#define ENERGY "amd_smi:::energy:device=0"

static double now(void) { return seconds(CLOCK_BOOTTIME); }

/* The energy is that of a time between the two given. The firmware's samples are 1 ms apart. */
static void check_energy(long long microjoules, double shortest, double longest) {
    double joules = microjoules / 1e6;
    if (joules >= WATTS * (shortest - 0.002) && joules <= WATTS * (longest + 0.002)) return;
    fprintf(stderr, "%f J is not the energy of %f to %f s\n", joules, shortest, longest);
    exit(1);
}

static void start_and_stop(void) {
    int set = set_of(ENERGY);
    for (int round = 0; round < 2; round++) {
        long long value;
        double start = now();
        OK(PAPI_start(set));
        usleep(200000);
        OK(PAPI_stop(set, &value));
        check_energy(value, 0.2, now() - start);
        usleep(50000);
    }
}

static void tight_loop(void) {
    long long sum = 0, value;
    int set = set_of(ENERGY);
    double before = now(), last;
    OK(PAPI_start(set));
    double start = now();
    do {
        last = now();
        OK(PAPI_accum(set, &sum));
        OK(PAPI_read(set, &value));
        OK(PAPI_reset(set));
        sum += value;
    } while (last < start + 0.5);
    check_energy(sum, 0.99 * (last - start), now() - before);
}

/* A read of the throttling takes 100 ms, and the reset still follows it closely. */
static void slow_reads(void) {
    long long sums[2] = {0, 0};
    int set = set_of(ENERGY);
    OK(PAPI_add_named_event(set, "amd_smi:::ppt_pwr_violation_pct:device=0"));
    double before = now();
    OK(PAPI_start(set));
    for (int round = 0; round < 3; round++) OK(PAPI_accum(set, sums));
    check_energy(sums[0], 0.3, now() - before);
}

static void rate(void) {
    struct rusage before, after;
    int set = set_of("amd_smi:::power_from_energy:device=0");
    OK(PAPI_start(set));
    getrusage(RUSAGE_THREAD, &before);
    for (int round = 0; round < 1000; round++) {
        long long microwatts;
        OK(PAPI_read(set, &microwatts));
        OK(PAPI_reset(set));
        CHECK(llabs(microwatts - WATTS * 1000000) < 4000000);
    }
    getrusage(RUSAGE_THREAD, &after);
    /* A page that has to come from the disk counts as a sleep too. */
    CHECK(after.ru_nvcsw - before.ru_nvcsw < 10);
}

static volatile int overflows, wrong;
static volatile long long at_last_overflow;

static void on_overflow(int set, void *address, long long vector, void *context) {
    long long value;
    wrong |= PAPI_read(set, &value) != PAPI_OK || value < at_last_overflow + THRESHOLD_UJ;
    wrong |= !address || vector != 1 || !context;
    at_last_overflow = value;
    overflows++;
}

/* The timer's signal meets the program inside malloc and inside PAPI. */
static void overflow(void) {
    int code, set = set_of(ENERGY);
    OK(PAPI_event_name_to_code(ENERGY, &code));
    for (int round = 0; round < 2; round++) {
        long long value;
        OK(PAPI_overflow(set, code, THRESHOLD_UJ, round ? 0 : PAPI_OVERFLOW_FORCE_SW, on_overflow));
        at_last_overflow = overflows = 0;
        double before = now();
        OK(PAPI_start(set));
        double start = now();
        for (int turn = 0; overflows < 10; turn++) {
            void *volatile block = malloc(1 + turn % 100000);
            free(block);
            if (turn % 100000 == 0) OK(PAPI_read(set, &value));
        }
        double end = now();
        OK(PAPI_stop(set, &value));
        /* A sampler's value may be 25 ms older than its frame. */
        check_energy(value, end - start - 0.025, now() - before + 0.025);
        CHECK(!wrong);
        OK(PAPI_overflow(set, code, 0, 0, on_overflow));
    }
    destroy(set);
}

static void count_overflow(int set, void *address, long long vector, void *context) {
    (void)set, (void)address, (void)vector, (void)context;
    overflows++;
}

/* The count never reaches the threshold between two resets. */
static void accumulate_while_overflowing(void) {
    long long sum = 0;
    int code, set = set_of(ENERGY);
    OK(PAPI_event_name_to_code(ENERGY, &code));
    OK(PAPI_overflow(set, code, THRESHOLD_UJ, PAPI_OVERFLOW_FORCE_SW, count_overflow));
    double before = now(), last;
    OK(PAPI_start(set));
    double start = now();
    do {
        last = now();
        OK(PAPI_accum(set, &sum));
    } while (overflows < 10);
    CHECK(overflows <= sum / THRESHOLD_UJ + 1);
    check_energy(sum, 0.99 * (last - start) - 0.025, now() - before + 0.025);
}

/* The histogram covers this program's own code. */
static void profile(void) {
    extern char __executable_start, etext;
    size_t size = &etext - &__executable_start + 2;
    volatile unsigned short *buckets = calloc(size, 1);
    int code, hits = 0, set = set_of(ENERGY);
    OK(PAPI_event_name_to_code(ENERGY, &code));
    OK(PAPI_profil((void *)buckets, size, &__executable_start, 65536, set, code, THRESHOLD_UJ, PAPI_PROFIL_POSIX));
    OK(PAPI_start(set));
    while (hits < 3) {
        hits = 0;
        for (size_t i = 0; i < size / 2; i++) hits += buckets[i];
    }
    OK(PAPI_stop(set, NULL));
    destroy(set);
}

/* Calls are as Caliper makes them. */
static void multiplex(void) {
    long long values[2];
    int codes[2], set = PAPI_NULL;
    OK(PAPI_multiplex_init());
    OK(PAPI_create_eventset(&set));
    OK(PAPI_assign_eventset_component(set, PAPI_get_component_index("amd_smi")));
    OK(PAPI_set_multiplex(set));
    OK(PAPI_event_name_to_code(ENERGY, &codes[0]));
    OK(PAPI_event_name_to_code("amd_smi:::power:device=0", &codes[1]));
    OK(PAPI_add_events(set, codes, 2));
    double start = now();
    OK(PAPI_start(set));
    usleep(100000);
    OK(PAPI_stop(set, values));
    check_energy(values[0], 0.1, now() - start);
    GIVES(values[1], WATTS * 1000000);
    PAPI_option_t slices = {.multiplex = {.eventset = set_of(ENERGY), .flags = PAPI_MULTIPLEX_FORCE_SW}};
    CHECK(PAPI_set_opt(PAPI_MULTIPLEX, &slices) < 0);
    destroy(set);
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(void);
    } all[] = {{"start_and_stop", start_and_stop}, {"tight_loop", tight_loop},
               {"slow_reads", slow_reads},         {"rate", rate},
               {"overflow", overflow},             {"accumulate_while_overflowing", accumulate_while_overflowing},
               {"multiplex", multiplex},           {"profile", profile}};
    alarm(120);
    GIVES(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
    for (size_t i = 0; argc == 2 && i < sizeof all / sizeof *all; i++) {
        if (strcmp(argv[1], all[i].name) != 0) continue;
        all[i].run();
        return 0;
    }
    return 2;
}
