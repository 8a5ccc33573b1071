/* Starting, the version, and the processors. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "standin.h"

struct processor gpus[GPUS];
static bool started;

long setting(const char *name, long otherwise)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", FOLDER, name);
    FILE *file = fopen(path, "re");
    long value;
    if (!file)
        return otherwise;
    if (fscanf(file, "%ld", &value) != 1)
        value = otherwise;
    fclose(file);
    return value;
}

void record(const char *format, ...)
{
    FILE *log = fopen(FOLDER "/log", "ae");
    va_list arguments;
    va_start(arguments, format);
    vfprintf(log, format, arguments);
    va_end(arguments);
    fputc('\n', log);
    fclose(log);
}

/* Older releases export this, as ROCm SMI does, and call it through the dynamic linker. */
int rsmi_init(uint64_t flags)
{
    (void)flags;
    return 0;
}

amdsmi_status_t amdsmi_init(uint64_t flags)
{
    record("init %d", (int)flags);
    if (rsmi_init(0) != 0)
        return AMDSMI_STATUS_INIT_ERROR;
    if (flags & AMDSMI_INIT_AMD_CPUS && setting("cpus_fail", 0))
        return AMDSMI_STATUS_NO_HSMP_DRV;
    for (uint32_t gpu = 0; gpu < GPUS; gpu++)
        gpus[gpu] = (struct processor){AMDSMI_PROCESSOR_TYPE_AMD_GPU, gpu};
    started = setting("init_status", OK) == OK;
    return setting("init_status", OK);
}

amdsmi_status_t amdsmi_shut_down(void)
{
    record("shut_down");
    return OK;
}

amdsmi_status_t amdsmi_get_lib_version(amdsmi_version_t *version)
{
    *version = (amdsmi_version_t){setting("major", AMDSMI_LIB_VERSION_MAJOR), setting("minor", AMDSMI_LIB_VERSION_MINOR),
                                  0, ""};
    return OK;
}

/* A socket's handle is its first processor. The GPUs come last first, so that matching by position fails. */
amdsmi_status_t amdsmi_get_socket_handles(uint32_t *count, amdsmi_socket_handle *handles)
{
    if (!started)
        return AMDSMI_STATUS_NOT_INIT;
    *count = GPUS;
    for (uint32_t at = 0; at < *count; at++)
        handles[at] = &gpus[GPUS - 1 - at];
    return OK;
}

amdsmi_status_t amdsmi_get_processor_handles(amdsmi_socket_handle socket, uint32_t *count,
                                             amdsmi_processor_handle *handles)
{
    *count = 1;
    handles[0] = socket;
    return OK;
}

/* `swapped` is what follows someone else's shutdown and new start. */
amdsmi_status_t amdsmi_get_gpu_bdf_id(amdsmi_processor_handle gpu, uint64_t *id)
{
    *id = (0x05 + 0x20 * (index_of(gpu) ^ setting("swapped", 0))) << 8;
    return OK;
}

amdsmi_status_t amdsmi_get_gpu_device_bdf(amdsmi_processor_handle gpu, amdsmi_bdf_t *bdf)
{
    bdf->as_uint = (0x05 + 0x20 * (index_of(gpu) ^ setting("swapped", 0))) << 8;
    return OK;
}
