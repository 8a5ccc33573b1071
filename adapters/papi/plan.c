#include "plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "counts.h"

/* With pauses that double from a millisecond, a quarter of a second in all. */
#define SETTLE_TRIES 9
/* Half the period of PAPI's timer for overflows, so that each of its ticks finds a new frame. */
#define SAMPLE_PERIOD_NS 5000000

_Static_assert(sizeof(long long) == sizeof(int64_t), "PAPI's values are handed to smitap as they are");

struct plan {
    plan *next;
    int count, counter_count;
    /* Made by the first start and kept, so that later starts open no files. */
    smitap_set *set;
    /* While a sampled plan runs, its values come from here. */
    smitap_sampler *sampler;
    /* Whether a counter or a rate needs a reading to count from. */
    bool needs_baseline;
    read_timer timer;
    unsigned int codes[MAX_EVENTS];
    const smitap_event *events[MAX_EVENTS];
    const char *names[MAX_EVENTS];
    int64_t values[MAX_EVENTS];
    uint8_t statuses[MAX_EVENTS];
    counter counters[MAX_EVENTS];
    /* Errors that a baseline reading has cleared in the driver. The program's next read reports them. */
    bool has_cleared_errors;
    int64_t cleared_errors[MAX_EVENTS];
};

static plan *plans;
static pthread_mutex_t plans_lock = PTHREAD_MUTEX_INITIALIZER;

plan *plan_create(void) {
    plan *p = calloc(1, sizeof *p);
    if (!p) return NULL;
    pthread_mutex_lock(&plans_lock);
    p->next = plans;
    plans = p;
    pthread_mutex_unlock(&plans_lock);
    return p;
}

static void drop_set(plan *p) {
    smitap_sampler_stop(p->sampler);
    smitap_set_destroy(p->set);
    p->sampler = NULL;
    p->set = NULL;
}

void plan_destroy(plan *p) {
    if (!p) return;
    pthread_mutex_lock(&plans_lock);
    plan **link = &plans;
    while (*link != p) link = &(*link)->next;
    *link = p->next;
    pthread_mutex_unlock(&plans_lock);
    drop_set(p);
    free(p);
}

void plan_destroy_all(void) {
    while (plans) plan_destroy(plans);
}

bool plan_set_events(plan *p, NativeInfo_t *natives, int count) {
    for (int i = 0; i < count; i++) {
        const smitap_event *event = amd_smi_event((unsigned int)natives[i].ni_event);
        if (!event) return false;
        if (p->set && (event != p->events[i] || count != p->count)) drop_set(p);
        p->codes[i] = (unsigned int)natives[i].ni_event;
        p->events[i] = event;
        /* A listed name has no qualifier, and so means the first of the job's GPUs that has it. */
        p->names[i] = event->full_name;
        natives[i].ni_position = i;
    }
    p->count = count;
    return true;
}

/* A partial reading is a success: PAPI has no status for one value, and an error would cost the others. */
static smitap_result take_reading(plan *p, bool in_handler) {
    smitap_result result;
    if (p->sampler) {
        result = in_handler ? SMITAP_OK : smitap_sampler_sample(p->sampler);
        if (result == SMITAP_OK) result = smitap_sampler_latest(p->sampler, p->values, p->statuses, p->count, NULL);
    } else {
        result = smitap_set_read(p->set, p->values, p->statuses, p->count);
    }
    if (result > SMITAP_PARTIAL) return result;
    for (counter *c = p->counters; c < p->counters + p->counter_count; c++) counter_update(c, p->values[c->position]);
    return SMITAP_OK;
}

/* Takes a reading that the program does not see, and counts from it. */
static smitap_result take_baseline(plan *p, bool in_handler) {
    p->timer.read_ns = 0;
    if (!p->needs_baseline) return SMITAP_OK;
    for (int i = 0; i < p->counter_count; i++) counter_forget(&p->counters[i]);
    smitap_result result = take_reading(p, in_handler);
    for (int i = 0; result == SMITAP_OK && i < p->count; i++) {
        if (p->values[i] > p->cleared_errors[i] && strcmp(p->events[i]->name, "xgmi_error_status") == 0) {
            p->cleared_errors[i] = p->values[i];
            p->has_cleared_errors = true;
        }
    }
    return result;
}

/* Whether a rate still lacks the firmware's second sample, or a counter has no value for the moment. */
static bool is_unsettled(const plan *p) {
    for (int i = 0; i < p->count; i++) {
        if (p->events[i]->spans_readings && p->statuses[i] == SMITAP_STATUS_PENDING) return true;
        if (p->events[i]->kind == SMITAP_KIND_COUNTER && p->statuses[i] == SMITAP_STATUS_BUSY) return true;
    }
    return false;
}

static smitap_result start_source(plan *p, bool sampled) {
    smitap *node = amd_smi_node();
    bool exclusive = amd_smi_is_exclusive();
    smitap_result result = SMITAP_OK;
    if (!p->set) result = (exclusive ? smitap_set_create_exclusive : smitap_set_create)(node, p->names, p->count, &p->set);
    /* Beside a sampler the set is only for writes and claims. */
    if (result == SMITAP_OK && (exclusive || !sampled)) result = smitap_set_start(p->set);
    if (result == SMITAP_OK && sampled) {
        result = smitap_sampler_start(node, p->names, p->count, SAMPLE_PERIOD_NS, &p->sampler);
    }
    return result;
}

smitap_result plan_start(plan *p, bool sampled) {
    p->counter_count = 0;
    p->needs_baseline = p->has_cleared_errors = false;
    for (int i = 0; i < p->count; i++) {
        bool counts = p->events[i]->kind == SMITAP_KIND_COUNTER;
        if (counts) p->counters[p->counter_count++] = counter_new(i, amd_smi_is_lifetime(p->codes[i]));
        p->needs_baseline |= counts || p->events[i]->spans_readings;
        p->cleared_errors[i] = 0;
    }
    smitap_result result = start_source(p, sampled);
    for (int tries = 0; result == SMITAP_OK && tries < SETTLE_TRIES && (tries == 0 || is_unsettled(p)); tries++) {
        if (tries > 0) usleep(500 << tries);
        result = take_baseline(p, false);
    }
    if (result != SMITAP_OK) drop_set(p);
    read_timer_mark_reset(&p->timer);
    return result;
}

smitap_result plan_stop(plan *p) {
    if (!p->set) return SMITAP_ERROR_NOT_RUNNING;
    if (!p->sampler) return smitap_set_stop(p->set);
    drop_set(p);
    return SMITAP_OK;
}

smitap_result plan_read(plan *p, bool in_handler) {
    /* A handler that interrupts PAPI_accum between its read and its reset must not move the counts. */
    bool repeats = in_handler && read_timer_just_read(&p->timer);
    smitap_result result = !p->set ? SMITAP_ERROR_NOT_RUNNING : repeats ? SMITAP_OK : take_reading(p, in_handler);
    if (result != SMITAP_OK) return result;
    for (counter *c = p->counters; c < p->counters + p->counter_count; c++) {
        p->values[c->position] = counter_value(c, p->statuses[c->position]);
    }
    for (int i = 0; p->has_cleared_errors && i < p->count; i++) {
        if (p->cleared_errors[i] > 0 && p->cleared_errors[i] > p->values[i]) p->values[i] = p->cleared_errors[i];
        p->cleared_errors[i] = 0;
    }
    p->has_cleared_errors = false;
    if (!repeats) read_timer_mark_read(&p->timer);
    return SMITAP_OK;
}

smitap_result plan_reset(plan *p, bool in_handler) {
    smitap_result result = SMITAP_OK;
    if (read_timer_just_read(&p->timer)) {
        for (int i = 0; i < p->counter_count; i++) counter_zero(&p->counters[i]);
    } else {
        result = take_baseline(p, in_handler);
    }
    read_timer_mark_reset(&p->timer);
    return result;
}

smitap_result plan_write(plan *p, const long long *values) {
    smitap_result result = SMITAP_OK;
    for (int i = 0; result == SMITAP_OK && i < p->count; i++) {
        char text[24];
        int64_t value;
        snprintf(text, sizeof text, "%lld", values[i]);
        result = smitap_setting(amd_smi_node(), p->names[i], text, &value);
    }
    for (int i = 0; result == SMITAP_OK && i < p->count; i++) result = smitap_set_write(p->set, i, values[i]);
    return result;
}

int64_t plan_count(const plan *p, int position) {
    for (const counter *c = p->counters; c < p->counters + p->counter_count; c++) {
        if (c->position == position && !c->lifetime) return counter_value(c, SMITAP_STATUS_OK);
    }
    return 0;
}

long long *plan_values(plan *p) { return (long long *)p->values; }
