/* What a region costs from C, and a worker for the benchmark of a whole job. */
#include "../c/check.h"

#include <pthread.h>
#include <time.h>

enum { CALLS = 2000, ROUNDS = 301 };

static smitap *node;
static uint32_t id;
static pthread_barrier_t together;

static double now_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* The thread's own processor time, so that waiting for a core does not count and waiting for a cache line does. */
#define TIMED(result, statement)                                                                      \
    do {                                                                                              \
        double start = now_ns(CLOCK_THREAD_CPUTIME_ID);                                               \
        for (int call = 0; call < CALLS; call++)                                                      \
            statement;                                                                                \
        result = (now_ns(CLOCK_THREAD_CPUTIME_ID) - start) / CALLS;                                   \
    } while (0)

static double by_id(void) {
    double ns;
    TIMED(ns, OK(smitap_region_begin_id(node, id) || smitap_region_end_id(node, id)));
    return ns;
}

static _Atomic int running;

static void *second_thread(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&together);
        for (running = 1; running == 1;)
            by_id();
        pthread_barrier_wait(&together);
    }
    return unused;
}

/* Prints for each round: two clock reads, a call by id, by name and on the stack, and by id beside a second thread. */
static void cost(void) {
    const char *name = "assemble matrix";
    struct timespec time;
    pthread_t thread;
    double clocks, named, stacked;
    node = open_node();
    OK(smitap_region_id(node, name, &id));
    pthread_barrier_init(&together, NULL, 2);
    CHECK(pthread_create(&thread, NULL, second_thread, NULL) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        by_id();
        TIMED(clocks, (clock_gettime(CLOCK_BOOTTIME, &time), clock_gettime(CLOCK_BOOTTIME, &time)));
        double alone = by_id();
        TIMED(named, OK(smitap_region_begin(node, name) || smitap_region_end(node, name)));
        TIMED(stacked, OK(smitap_region_push(node, name) || smitap_region_pop(node)));
        running = 0;
        pthread_barrier_wait(&together);
        while (running == 0)
            by_id();
        double beside = by_id();
        running = 2;
        pthread_barrier_wait(&together);
        printf("%f %f %f %f %f\n", clocks, alone, named, stacked, beside);
        usleep(10000);
    }
}

static void worker(void) {
    node = open_node();
    for (double end = now_ns(CLOCK_BOOTTIME) + 5e9; now_ns(CLOCK_BOOTTIME) < end;) {
        OK(smitap_region_begin(node, "step"));
        usleep(1000);
        OK(smitap_region_end(node, "step"));
    }
}

int main(int argc, char **argv) {
    static const scenario scenarios[] = {{"cost", cost}, {"worker", worker}};
    return run_scenario(argc, argv, scenarios, LENGTH(scenarios));
}
