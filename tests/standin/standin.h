/* A stand-in for libamd_smi.so, for what the rig cannot reach. It shows the first two GPUs of a rig node.
 *
 * FOLDER must be defined as a string. Calls that change something are added to FOLDER/log, and a test
 * steers the library through other files there; see `setting`. */
#ifndef STANDIN_H
#define STANDIN_H

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-variable" /* the header defines an array */
#include <amd_smi/amdsmi.h>
#pragma GCC diagnostic pop

enum { GPUS = 2 };

struct processor {
    amdsmi_processor_type_t type;
    uint32_t index;
};

extern struct processor gpus[GPUS];

/* The number in FOLDER/name, or `otherwise` while there is no such file. */
long setting(const char *name, long otherwise);
void record(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline uint32_t index_of(amdsmi_processor_handle handle)
{
    return ((const struct processor *)handle)->index;
}

#define OK AMDSMI_STATUS_SUCCESS

#endif
