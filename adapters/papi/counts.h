/* Turns smitap's running totals into PAPI's counts, which begin at zero and are never missing for a moment. */
#ifndef AMD_SMI_COUNTS_H
#define AMD_SMI_COUNTS_H

#include <pthread.h>
#include <smitap.h>

/* One counter of an event set. */
typedef struct {
    /* Its place among the set's values. */
    int position;
    /* Whether it gives the driver's total, which no start or reset changes. */
    bool lifetime;
    /* The latest total, and the total that reads as 0. Either is SMITAP_NO_VALUE until it is known. */
    int64_t total, origin;
} counter;

counter counter_new(int position, bool lifetime);

/* Takes a reading's total. A missing one leaves the last in place, so that the next good one catches up. */
void counter_update(counter *c, int64_t total);

/* Counts from the latest total. */
void counter_zero(counter *c);

/* Counts from the next total. */
void counter_forget(counter *c);

/* The value for PAPI. `status` is that of the latest reading. */
int64_t counter_value(const counter *c, uint8_t status);

/* Tells whether a reset belongs to the read before it, as in PAPI_accum, or opens an interval of its own. The rule is
 * that of smitap_set_reset, which cannot be used here: it would zero the lifetime totals too, and a sampler has none. */
typedef struct {
    /* When the last read ended, or 0. */
    int64_t read_ns;
    /* The thread that made the last start or reset, and what it had used by then. */
    struct thread_usage {
        pthread_t thread;
        int64_t time_ns, cpu_ns;
        long sleeps;
    } usage;
} read_timer;

void read_timer_mark_read(read_timer *timer);
void read_timer_mark_reset(read_timer *timer);
bool read_timer_just_read(const read_timer *timer);

#endif
