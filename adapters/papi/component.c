/* PAPI's amd_smi component: each event set is an exclusive set of smitap's. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "events.h"

/* As many as a set of smitap's holds. */
#define MAX_EVENTS 4096
/* With pauses that double from a millisecond, a quarter of a second in all. */
#define SETTLE_TRIES 9

_Static_assert(sizeof(long long) == sizeof(int64_t), "PAPI's values are handed to smitap as they are");

/* What an event set with at least one event needs. */
typedef struct plan {
    struct plan *next;
    int count;
    /* Made by the first start and kept, so that later starts open no files. */
    smitap_set *set;
    bool was_reset;
    const smitap_event *events[MAX_EVENTS];
    const char *names[MAX_EVENTS];
    int64_t values[MAX_EVENTS];
    uint8_t statuses[MAX_EVENTS];
} plan;

/* Every plan. PAPI_shutdown frees a set that is still running without telling its component, and the set's
 * claims must not outlive that. */
static plan *plans;
static pthread_mutex_t plans_lock = PTHREAD_MUTEX_INITIALIZER;

/* PAPI's control state is a pointer to a plan, or NULL. */
static plan **slot(hwd_control_state_t *control) { return (plan **)control; }

static int papi_error(smitap_result result) {
    switch (result) {
    case SMITAP_OK: return PAPI_OK;
    case SMITAP_ERROR_CONFLICT: return PAPI_ECNFLCT;
    case SMITAP_ERROR_DENIED: return PAPI_EPERM;
    case SMITAP_ERROR_RANGE: return PAPI_EINVAL;
    case SMITAP_ERROR_READ_ONLY:
    case SMITAP_ERROR_UNAVAILABLE: return PAPI_ENOSUPP;
    case SMITAP_ERROR_NOT_RUNNING: return PAPI_ENOTRUN;
    case SMITAP_ERROR_RUNNING: return PAPI_EISRUN;
    case SMITAP_ERROR_TOO_MANY: return PAPI_ECOUNT;
    case SMITAP_ERROR_SYSTEM: return PAPI_ESYS;
    default: return PAPI_EMISC;
    }
}

static void drop_set(plan *p) {
    smitap_set_destroy(p->set);
    p->set = NULL;
    p->was_reset = false;
}

static void free_plan(plan *p) {
    pthread_mutex_lock(&plans_lock);
    plan **link = &plans;
    while (*link != p) link = &(*link)->next;
    *link = p->next;
    pthread_mutex_unlock(&plans_lock);
    drop_set(p);
    free(p);
}

static int init_component(int index) {
    PAPI_component_info_t *info = &_amd_smi_vector.cmp_info;
    info->CmpIdx = index;
    snprintf(info->version, sizeof info->version, "%s", smitap_version());
    snprintf(info->disabled_reason, sizeof info->disabled_reason, "Starts when one of its events is first used.");
    return info->disabled = PAPI_EDELAY_INIT;
}

static int shutdown_component(void) {
    while (plans) free_plan(plans);
    amd_smi_close();
    return PAPI_OK;
}

static int no_thread_state(hwd_context_t *context) {
    (void)context;
    return PAPI_OK;
}

static int init_control_state(hwd_control_state_t *control) {
    *slot(control) = NULL;
    return PAPI_OK;
}

static int cleanup_eventset(hwd_control_state_t *control) {
    if (*slot(control)) free_plan(*slot(control));
    return init_control_state(control);
}

/* PAPI calls this for each event that is added or removed, and again before a start. */
static int update_control_state(hwd_control_state_t *control, NativeInfo_t *natives, int count,
                                hwd_context_t *context) {
    (void)context;
    if (count == 0) return cleanup_eventset(control);
    if (count > MAX_EVENTS) return PAPI_ECOUNT;
    plan *p = *slot(control);
    if (!p) {
        if (!(p = *slot(control) = calloc(1, sizeof *p))) return PAPI_ENOMEM;
        pthread_mutex_lock(&plans_lock);
        p->next = plans;
        plans = p;
        pthread_mutex_unlock(&plans_lock);
    }
    for (int i = 0; i < count; i++) {
        const smitap_event *event = amd_smi_event((unsigned int)natives[i].ni_event);
        if (!event) return PAPI_ENOEVNT;
        if (p->set && (event != p->events[i] || count != p->count)) drop_set(p);
        p->events[i] = event;
        /* A listed name has no qualifier, and so means the first of the job's GPUs that has it. */
        p->names[i] = event->full_name;
        natives[i].ni_position = i;
    }
    p->count = count;
    return PAPI_OK;
}

/* A rate is pending until the firmware has taken a second sample. Waiting for that gives the first read a value. */
static void settle(plan *p) {
    for (int i = 0; i < p->count; i++) {
        /* A read clears these errors in the driver, so only the program may make one. */
        if (strcmp(p->events[i]->name, "xgmi_error_status") == 0) return;
    }
    for (int tries = 0; tries < SETTLE_TRIES; tries++) {
        if (tries > 0) usleep(500 << tries);
        smitap_result result = smitap_set_read(p->set, p->values, p->statuses, p->count);
        if (result != SMITAP_PARTIAL || !memchr(p->statuses, SMITAP_STATUS_PENDING, p->count)) return;
    }
}

static int start_set(hwd_context_t *context, hwd_control_state_t *control) {
    (void)context;
    plan *p = *slot(control);
    if (!p) return PAPI_EINVAL;
    smitap_result result = SMITAP_OK;
    if (!p->set) result = smitap_set_create_exclusive(amd_smi_node(), p->names, p->count, &p->set);
    if (result == SMITAP_OK) result = smitap_set_start(p->set);
    if (result == SMITAP_OK) settle(p);
    return papi_error(result);
}

static int stop_set(hwd_context_t *context, hwd_control_state_t *control) {
    (void)context;
    plan *p = *slot(control);
    if (!p || !p->set) return PAPI_ENOTRUN;
    smitap_result result = smitap_set_stop(p->set);
    if (p->was_reset) drop_set(p);
    return papi_error(result);
}

static int read_set(hwd_context_t *context, hwd_control_state_t *control, long long **values, int flags) {
    (void)context, (void)flags;
    plan *p = *slot(control);
    if (!p) return PAPI_ENOTRUN;
    smitap_result result = smitap_set_read(p->set, p->values, p->statuses, p->count);
    *values = (long long *)p->values;
    /* PAPI has no status for one value. An error would cost the others, and PAPI_stop, which reads first. */
    return result == SMITAP_PARTIAL ? PAPI_OK : papi_error(result);
}

static int reset_set(hwd_context_t *context, hwd_control_state_t *control) {
    (void)context;
    plan *p = *slot(control);
    if (!p) return PAPI_ENOTRUN;
    p->was_reset = true;
    smitap_result result = smitap_set_reset(p->set);
    bool has_rate = false;
    for (int i = 0; i < p->count; i++) has_rate |= p->events[i]->spans_readings;
    if (result == SMITAP_OK && has_rate) settle(p);
    return papi_error(result);
}

/* PAPI_write gives a value for every event. All are checked before any is written. */
static int write_set(hwd_context_t *context, hwd_control_state_t *control, long long *values) {
    (void)context;
    plan *p = *slot(control);
    if (!p) return PAPI_ENOTRUN;
    smitap_result result = SMITAP_OK;
    for (int i = 0; result == SMITAP_OK && i < p->count; i++) {
        char text[24];
        int64_t value;
        snprintf(text, sizeof text, "%lld", values[i]);
        result = smitap_setting(amd_smi_node(), p->names[i], text, &value);
    }
    for (int i = 0; result == SMITAP_OK && i < p->count; i++) result = smitap_set_write(p->set, i, values[i]);
    return papi_error(result);
}

/* A GPU's sensors know no domain or granularity, so any setting is as good as another. */
static int any_option(hwd_context_t *context, int code, _papi_int_option_t *option) {
    (void)context, (void)code, (void)option;
    return PAPI_OK;
}

static int any_domain(hwd_control_state_t *control, int domain) {
    (void)control, (void)domain;
    return PAPI_OK;
}

papi_vector_t _amd_smi_vector = {
    .cmp_info =
        {
            .name = "amd_smi",
            .short_name = "amd_smi",
            .description = "AMD GPU telemetry through smitap",
            /* PAPI_write copies num_cntrs values from its caller's array, however short that is. The size of
             * an event set is num_mpx_cntrs. */
            .num_cntrs = 1,
            .num_mpx_cntrs = MAX_EVENTS,
            .default_domain = PAPI_DOM_USER,
            .available_domains = PAPI_DOM_USER | PAPI_DOM_KERNEL,
            .default_granularity = PAPI_GRN_THR,
            .available_granularities = PAPI_GRN_THR,
            .hardware_intr_sig = PAPI_INT_SIGNAL,
        },
    .size = {.context = 1, .control_state = sizeof(plan *), .reg_value = 1, .reg_alloc = 1},
    .init_component = init_component,
    .shutdown_component = shutdown_component,
    .init_thread = no_thread_state,
    .shutdown_thread = no_thread_state,
    .init_control_state = init_control_state,
    .update_control_state = update_control_state,
    .cleanup_eventset = cleanup_eventset,
    .start = start_set,
    .stop = stop_set,
    .read = read_set,
    .reset = reset_set,
    .write = write_set,
    .ctl = any_option,
    .set_domain = any_domain,
    .ntv_enum_events = amd_smi_enum_events,
    .ntv_name_to_code = amd_smi_name_to_code,
    .ntv_code_to_name = amd_smi_code_to_name,
    .ntv_code_to_descr = amd_smi_code_to_descr,
    .ntv_code_to_info = amd_smi_code_to_info,
};
