/* The node behind the amd_smi component, and its events under PAPI's native codes. */
#ifndef AMD_SMI_EVENTS_H
#define AMD_SMI_EVENTS_H

#include <smitap.h>

#include "papi.h"
#include "papi_internal.h"
#include "papi_vector.h"

extern papi_vector_t _amd_smi_vector;

/* The node, which the first call opens. NULL means that the component is disabled, and cmp_info says why. */
smitap *amd_smi_node(void);

/* Whether PAPI_AMDSMI_EXCLUSIVE asks that a running set keep other sets off its devices. */
bool amd_smi_is_exclusive(void);

/* Closes the node and forgets every code. */
void amd_smi_close(void);

/* The event behind a code, or NULL. It lasts until amd_smi_close. */
const smitap_event *amd_smi_event(unsigned int code);

/* Whether the code stands for a counter's total as the driver has it, and not for its rise since the start. */
bool amd_smi_is_lifetime(unsigned int code);

int amd_smi_enum_events(unsigned int *code, int modifier);
int amd_smi_name_to_code(const char *name, unsigned int *code);
int amd_smi_code_to_name(unsigned int code, char *name, int size);
int amd_smi_code_to_descr(unsigned int code, char *description, int size);
int amd_smi_code_to_info(unsigned int code, PAPI_event_info_t *info);

#endif
