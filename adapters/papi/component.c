/* PAPI's amd_smi component: the calls that PAPI makes for an event set. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "plan.h"

/* It needs the types of PAPI's other headers. */
#include "extras.h"

typedef struct {
    /* NULL while the set has no event. */
    plan *plan;
    EventSetInfo_t *event_set;
    /* Whether PAPI's timer reads the set, to look for overflows, and whether its signal handler is running now. */
    bool overflows;
    volatile sig_atomic_t in_handler;
} control_state;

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

static int init_component(int index) {
    PAPI_component_info_t *info = &_amd_smi_vector.cmp_info;
    info->CmpIdx = index;
    snprintf(info->version, sizeof info->version, "%s", smitap_version());
    snprintf(info->disabled_reason, sizeof info->disabled_reason, "Starts when one of its events is first used.");
    return info->disabled = PAPI_EDELAY_INIT;
}

static int shutdown_component(void) {
    plan_destroy_all();
    amd_smi_close();
    return PAPI_OK;
}

static int no_thread_state(hwd_context_t *context) {
    (void)context;
    return PAPI_OK;
}

static int init_control_state(hwd_control_state_t *control) {
    *(control_state *)control = (control_state){.plan = NULL};
    return PAPI_OK;
}

static int cleanup_eventset(hwd_control_state_t *control) {
    control_state *state = control;
    plan_destroy(state->plan);
    state->plan = NULL;
    return PAPI_OK;
}

/* PAPI calls this when an event is added. No other call of a component is given the event set. */
static int remember_event_set(EventSetInfo_t *event_set) {
    ((control_state *)event_set->ctl_state)->event_set = event_set;
    return PAPI_OK;
}

/* PAPI calls this for each event that is added or removed, and again before a start. */
static int update_control_state(hwd_control_state_t *control, NativeInfo_t *natives, int count,
                                hwd_context_t *context) {
    (void)context;
    control_state *state = control;
    if (count == 0) return cleanup_eventset(control);
    if (count > MAX_EVENTS) return PAPI_ECOUNT;
    if (!state->plan && !(state->plan = plan_create())) return PAPI_ENOMEM;
    return plan_set_events(state->plan, natives, count) ? PAPI_OK : PAPI_ENOEVNT;
}

/* Makes a call with the signal of PAPI's timer held back, if that signal's handler would use the same plan. */
static inline int without_timer(control_state *state, smitap_result (*call)(control_state *)) {
    if (!state->plan) return PAPI_ENOTRUN;
    if (!state->overflows) return papi_error(call(state));
    sigset_t timer, before;
    sigemptyset(&timer);
    sigaddset(&timer, _papi_os_info.itimer_sig);
    pthread_sigmask(SIG_BLOCK, &timer, &before);
    smitap_result result = call(state);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return papi_error(result);
}

/* PAPI keeps the count at which each overflow is due, and leaves it as it is when a start or a reset zeroes the counts. */
static smitap_result start_plan(control_state *state) {
    EventSetOverflowInfo_t *overflow = &state->event_set->overflow;
    for (int i = 0; i < overflow->event_counter; i++) overflow->deadline[i] = overflow->threshold[i];
    return plan_start(state->plan, state->overflows);
}

static smitap_result stop_plan(control_state *state) { return plan_stop(state->plan); }

static smitap_result read_plan(control_state *state) { return plan_read(state->plan, state->in_handler); }

static smitap_result reset_plan(control_state *state) {
    EventSetOverflowInfo_t *overflow = &state->event_set->overflow;
    for (int i = 0; i < overflow->event_counter; i++) {
        int position = state->event_set->EventInfoArray[overflow->EventIndex[i]].pos[0];
        overflow->deadline[i] -= plan_count(state->plan, position);
    }
    return plan_reset(state->plan, state->in_handler);
}

static int start_set(hwd_context_t *context, hwd_control_state_t *control) {
    (void)context;
    control_state *state = control;
    if (!state->plan) return PAPI_EINVAL;
    state->overflows = state->event_set->state & PAPI_OVERFLOWING;
    return without_timer(state, start_plan);
}

static int stop_set(hwd_context_t *context, hwd_control_state_t *control) {
    (void)context;
    return without_timer(control, stop_plan);
}

static int read_set(hwd_context_t *context, hwd_control_state_t *control, long long **values, int flags) {
    (void)context, (void)flags;
    control_state *state = control;
    int result = without_timer(state, read_plan);
    if (result == PAPI_OK) *values = plan_values(state->plan);
    return result;
}

static int reset_set(hwd_context_t *context, hwd_control_state_t *control) {
    (void)context;
    return without_timer(control, reset_plan);
}

static int write_set(hwd_context_t *context, hwd_control_state_t *control, long long *values) {
    (void)context;
    control_state *state = control;
    return state->plan ? papi_error(plan_write(state->plan, values)) : PAPI_ENOTRUN;
}

/* The signal handler of PAPI's timer. PAPI reads the thread's running set, and calls the program if it has overflowed. */
static void on_timer(int number, hwd_siginfo_t *info, void *ucontext) {
    (void)number;
    int index = _amd_smi_vector.cmp_info.CmpIdx, saved_errno = errno;
    ThreadInfo_t *thread = _papi_hwi_lookup_thread(0);
    EventSetInfo_t *event_set = thread ? thread->running_eventset[index] : NULL;
    control_state *state = event_set ? event_set->ctl_state : NULL;
    if (state && state->overflows) {
        _papi_hwi_context_t context = {.si = info, .ucontext = ucontext};
        state->in_handler = true;
        _papi_hwi_dispatch_overflow_signal(&context, GET_OVERFLOW_ADDRESS(context), NULL, 0, 0, &thread, index);
        state->in_handler = false;
    }
    errno = saved_errno;
}

/* A GPU's sensors know no domain, granularity or time slice, so any setting is as good as another. */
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
            /* All of a set's events are read at once, so a multiplexed set needs none of PAPI's time slices. */
            .kernel_multiplex = 1,
            .hardware_intr_sig = PAPI_INT_SIGNAL,
        },
    .size = {.context = 1, .control_state = sizeof(control_state), .reg_value = 1, .reg_alloc = 1},
    .init_component = init_component,
    .shutdown_component = shutdown_component,
    .init_thread = no_thread_state,
    .shutdown_thread = no_thread_state,
    .init_control_state = init_control_state,
    .allocate_registers = remember_event_set,
    .update_control_state = update_control_state,
    .cleanup_eventset = cleanup_eventset,
    .start = start_set,
    .stop = stop_set,
    .read = read_set,
    .reset = reset_set,
    .write = write_set,
    .dispatch_timer = on_timer,
    .ctl = any_option,
    .set_domain = any_domain,
    .ntv_enum_events = amd_smi_enum_events,
    .ntv_name_to_code = amd_smi_name_to_code,
    .ntv_code_to_name = amd_smi_code_to_name,
    .ntv_code_to_descr = amd_smi_code_to_descr,
    .ntv_code_to_info = amd_smi_code_to_info,
};
