/* Starting, the version, and the processors. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "standin.h"

struct processor gpus[GPUS];
static struct processor cpus[SOCKETS][1 + CORES];
static uint32_t cpu_sockets;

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
    cpu_sockets = flags & AMDSMI_INIT_AMD_CPUS ? SOCKETS : 0;
    for (uint32_t gpu = 0; gpu < GPUS; gpu++)
        gpus[gpu] = (struct processor){AMDSMI_PROCESSOR_TYPE_AMD_GPU, gpu};
    for (uint32_t socket = 0; socket < SOCKETS; socket++) {
        uint32_t first_core = setting("cores_restart", 0) ? 0 : socket * CORES;
        cpus[socket][0] = (struct processor){AMDSMI_PROCESSOR_TYPE_AMD_CPU, socket};
        for (uint32_t core = 0; core < CORES; core++)
            cpus[socket][1 + core] = (struct processor){AMDSMI_PROCESSOR_TYPE_AMD_CPU_CORE, first_core + core};
    }
    return OK;
}

amdsmi_status_t amdsmi_shut_down(void)
{
    record("shut_down");
    return OK;
}

amdsmi_status_t amdsmi_get_lib_version(amdsmi_version_t *version)
{
    *version = (amdsmi_version_t){setting("major", AMDSMI_LIB_VERSION_MAJOR), AMDSMI_LIB_VERSION_MINOR, 0, ""};
    return OK;
}

/* A socket's handle is its first processor. The GPUs come last first, so that matching by position fails. */
amdsmi_status_t amdsmi_get_socket_handles(uint32_t *count, amdsmi_socket_handle *handles)
{
    *count = GPUS + cpu_sockets;
    for (uint32_t at = 0; at < *count; at++)
        handles[at] = at < GPUS ? &gpus[GPUS - 1 - at] : cpus[at - GPUS];
    return OK;
}

amdsmi_status_t amdsmi_get_processor_handles(amdsmi_socket_handle socket, uint32_t *count,
                                             amdsmi_processor_handle *handles)
{
    struct processor *first = socket;
    *count = first->type == AMDSMI_PROCESSOR_TYPE_AMD_GPU ? 1 : 1 + CORES;
    for (uint32_t at = 0; at < *count; at++)
        handles[at] = first + at;
    return OK;
}

amdsmi_status_t amdsmi_get_processor_type(amdsmi_processor_handle handle, amdsmi_processor_type_t *type)
{
    *type = ((struct processor *)handle)->type;
    return OK;
}

amdsmi_status_t amdsmi_get_processor_info(amdsmi_processor_handle handle, size_t length, char *name)
{
    snprintf(name, length, "%u", index_of(handle));
    return OK;
}

amdsmi_status_t amdsmi_get_gpu_bdf_id(amdsmi_processor_handle gpu, uint64_t *id)
{
    *id = (0x05 + 0x20 * index_of(gpu)) << 8;
    return OK;
}

/* `swapped` is what follows someone else's shutdown and new start. */
amdsmi_status_t amdsmi_get_gpu_device_bdf(amdsmi_processor_handle gpu, amdsmi_bdf_t *bdf)
{
    bdf->as_uint = (0x05 + 0x20 * (index_of(gpu) ^ setting("swapped", 0))) << 8;
    return OK;
}
