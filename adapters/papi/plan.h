/* What stands behind one of PAPI's event sets: a set or a sampler of smitap's, and the counts since the start. */
#ifndef AMD_SMI_PLAN_H
#define AMD_SMI_PLAN_H

#include "events.h"

/* As many as a set of smitap's holds. */
#define MAX_EVENTS 4096

typedef struct plan plan;

/* NULL means that there is no memory. */
plan *plan_create(void);
void plan_destroy(plan *p);

/* PAPI_shutdown frees a set that is still running without telling its component, and the set's claims and threads must
 * not outlive that. */
void plan_destroy_all(void);

/* Gives the plan PAPI's list of events. Returns false if one of them is unknown. */
bool plan_set_events(plan *p, NativeInfo_t *natives, int count);

/* A plan that is `sampled` can be read and reset in a signal handler, where the caller passes `in_handler`. */
smitap_result plan_start(plan *p, bool sampled);
smitap_result plan_stop(plan *p);
smitap_result plan_read(plan *p, bool in_handler);
smitap_result plan_reset(plan *p, bool in_handler);

/* Takes a value for every event. All are checked before any is written. */
smitap_result plan_write(plan *p, const long long *values);

/* What a reset would take off the value at this position, as of the latest reading. */
int64_t plan_count(const plan *p, int position);

/* The values of the last read. */
long long *plan_values(plan *p);

#endif
