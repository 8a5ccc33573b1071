/* Random sequences of PAPI's calls against a known load. This program plays the driver: it writes the table of an MI210
 * that draws 400 W, and so knows what each call must give.
 *
 *   sequences GPU_METRICS FIRST_SEED SEEDS */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>

#include "check.h"

/* Offsets in gpu_metrics 1.3. */
enum { POWER = 22, ENERGY = 24, SYSTEM_CLOCK = 32, FIRMWARE_CLOCK = 96, TABLE_SIZE = 120 };
/* A step of 50 ms takes 20 J. */
enum { WATTS = 400, STEP_NS = 50000000, STEP_UJ = 20000000, CALLS = 300 };

static int file, set;
static unsigned char table[TABLE_SIZE];
/* The steps that have passed, and those that the counter has shown. It lags while it has a fault. */
static long long steps = 1000, shown;
static enum { SOUND, FROZEN, ALL_ONES, UNREADABLE, FAULTS } fault;

static bool running;
/* The step from which the set counts, and what a stopped set holds. */
static long long origin, held;
/* What the calls have handed out, and what the counter rose by in the intervals that they covered. */
static long long sum, rise;

static void put(int offset, uint64_t value, size_t size) { memcpy(table + offset, &value, size); }

static void advance(int count) {
    steps += count;
    if (fault == SOUND) shown = steps;
    put(POWER, WATTS, 2);
    put(ENERGY, fault == ALL_ONES ? UINT64_MAX : (uint64_t)shown * (STEP_UJ / 1000000) << 16, 8);
    put(SYSTEM_CLOCK, steps * STEP_NS, 8);
    put(FIRMWARE_CLOCK, steps * STEP_NS / 10, 8);
    CHECK(fault == UNREADABLE ? ftruncate(file, 0) == 0 : pwrite(file, table, TABLE_SIZE, 0) == TABLE_SIZE);
}

static long long expected(void) { return running ? (shown - origin) * STEP_UJ : held; }

static void check_read(long long *values) {
    OK(PAPI_read(set, values));
    GIVES(values[0] - expected(), 0);
    if (running) GIVES(values[1] - shown * STEP_UJ, 0);
}

static void close_interval(long long handed_out) {
    sum += handed_out;
    rise += expected();
    origin = shown;
    held = 0;
}

static void accumulate(void) {
    long long values[2] = {0, 0};
    OK(PAPI_accum(set, values));
    close_interval(values[0]);
}

/* The counter moves between the two calls. */
static void read_and_reset(void) {
    long long values[2];
    double before = seconds(CLOCK_BOOTTIME);
    check_read(values);
    close_interval(values[0]);
    advance(1);
    OK(PAPI_reset(set));
    if (running && seconds(CLOCK_BOOTTIME) - before >= 0.001) {
        /* This process was held up, and the reset may rightly have begun an interval of its own. */
        OK(PAPI_read(set, values));
        if (values[0] == 0) origin = shown;
    }
}

static void reset_alone(void) {
    usleep(2000);
    OK(PAPI_reset(set));
    origin = shown;
    held = 0;
}

static void start_or_stop(void) {
    long long values[2];
    if (running) {
        OK(PAPI_stop(set, values));
        held = expected();
        GIVES(values[0] - held, 0);
    } else {
        OK(PAPI_start(set));
        origin = shown;
    }
    running = !running;
}

/* The counter has no value for a few calls, and then shows all that it has missed. */
static void go_through_a_fault(void) {
    long long values[2];
    check_read(values);
    fault = 1 + rand() % (FAULTS - 1);
    for (int calls = 1 + rand() % 3; calls > 0; calls--) {
        advance(1);
        rand() % 2 ? accumulate() : check_read(values);
    }
    fault = SOUND;
    advance(1);
}

static void run(unsigned int seed) {
    fprintf(stderr, "seed %u\n", seed);
    srand(seed);
    set = set_of("amd_smi:::energy_consumed:device=0");
    if (seed % 2) OK(PAPI_set_multiplex(set));
    OK(PAPI_add_named_event(set, "amd_smi:::lifetime_energy_consumed:device=0"));
    held = 0;
    for (int call = 0; call < CALLS; call++) {
        long long values[2];
        int choice = rand() % 32;
        if (choice < 12) advance(1 + rand() % 4);
        else if (choice < 16) check_read(values);
        else if (choice < 21) accumulate();
        else if (choice < 26) read_and_reset();
        else if (choice < 27) reset_alone();
        else if (choice < 29) go_through_a_fault();
        else if (choice < 30 || !running) start_or_stop();
        GIVES(sum - rise, 0);
    }
    if (running) start_or_stop();
    destroy(set);
}

int main(int argc, char **argv) {
    CHECK(argc == 4 && (file = open(argv[1], O_RDWR)) >= 0 && pread(file, table, TABLE_SIZE, 0) == TABLE_SIZE);
    advance(0);
    GIVES(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
    OK(PAPI_multiplex_init());
    for (int i = 0; i < atoi(argv[3]); i++) run(atoi(argv[2]) + i);
    CHECK(sum > 0);
    return 0;
}
