#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "counts.h"

#include <sys/resource.h>
#include <time.h>

/* The firmware takes a sample each millisecond, so no counter can tell two moments apart that are closer. */
#define CLOSE_NS 1000000

counter counter_new(int position, bool lifetime) {
    return (counter){position, lifetime, SMITAP_NO_VALUE, SMITAP_NO_VALUE};
}

void counter_update(counter *c, int64_t total) {
    if (total == SMITAP_NO_VALUE) return;
    c->total = total;
    if (c->origin == SMITAP_NO_VALUE) c->origin = total;
}

void counter_zero(counter *c) {
    if (c->origin != SMITAP_NO_VALUE) c->origin = c->total;
}

void counter_forget(counter *c) { c->origin = SMITAP_NO_VALUE; }

int64_t counter_value(const counter *c, uint8_t status) {
    if (c->lifetime) return c->total;
    if (c->origin != SMITAP_NO_VALUE) return c->total - c->origin;
    /* These two states last, so a count of 0 would pass for a measurement. */
    bool never_counts = status == SMITAP_STATUS_SHARED || status == SMITAP_STATUS_DENIED;
    return never_counts && c->total == SMITAP_NO_VALUE ? SMITAP_NO_VALUE : 0;
}

static int64_t clock_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static struct thread_usage thread_usage(void) {
    struct rusage usage = {.ru_nvcsw = 0};
    getrusage(RUSAGE_THREAD, &usage);
    return (struct thread_usage){pthread_self(), clock_ns(CLOCK_BOOTTIME), clock_ns(CLOCK_THREAD_CPUTIME_ID),
                                 usage.ru_nvcsw};
}

void read_timer_mark_read(read_timer *timer) { timer->read_ns = clock_ns(CLOCK_BOOTTIME); }

void read_timer_mark_reset(read_timer *timer) { timer->usage = thread_usage(); }

bool read_timer_just_read(const read_timer *timer) {
    if (timer->read_ns == 0) return false;
    if (clock_ns(CLOCK_BOOTTIME) - timer->read_ns <= CLOSE_NS) return true;
    /* A thread that has neither slept nor worked since before the read was only waiting for a CPU. */
    const struct thread_usage before = timer->usage, now = thread_usage();
    return before.time_ns <= timer->read_ns && pthread_equal(before.thread, now.thread) &&
           before.sleeps == now.sleeps && now.cpu_ns - before.cpu_ns <= CLOSE_NS;
}
