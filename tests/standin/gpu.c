/* A GPU's readings and counters. */
#include <string.h>
#include <unistd.h>

#include "standin.h"

/* Writes past a struct's end, as a library whose struct has `grown` by some bytes would. */
static void grow(void *object, size_t size)
{
    memset((char *)object + size, 0, setting("grown", 0));
}

amdsmi_status_t amdsmi_get_gpu_metrics_info(amdsmi_processor_handle gpu, amdsmi_gpu_metrics_t *metrics)
{
    if (setting("old_tables", 0))
        return AMDSMI_STATUS_UNEXPECTED_DATA;
    record("table %u", index_of(gpu));
    memset(metrics, 0xff, sizeof *metrics);
    metrics->common_header = (amd_metrics_table_header_t){3872, 1, setting("table_minor", 8)};
    metrics->current_socket_power = 300 + index_of(gpu);
    metrics->system_clock_counter = 777;
    metrics->apu_metrics = NULL;
    grow(metrics, sizeof *metrics);
    return OK;
}

amdsmi_status_t amdsmi_get_gpu_vram_info(amdsmi_processor_handle gpu, amdsmi_vram_info_t *info)
{
    *info = (amdsmi_vram_info_t){.vram_type = AMDSMI_VRAM_TYPE_HBM3, .vram_bit_width = 8192 + index_of(gpu)};
    grow(info, sizeof *info);
    return OK;
}

amdsmi_status_t amdsmi_get_gpu_memory_usage(amdsmi_processor_handle gpu, amdsmi_memory_type_t pool, uint64_t *used)
{
    record("memory %u", index_of(gpu));
    *used = 4096 << pool;
    return OK;
}

/* It stays inside for as long as `stuck` is set. */
amdsmi_status_t amdsmi_get_temp_metric(amdsmi_processor_handle gpu, amdsmi_temperature_type_t sensor,
                                       amdsmi_temperature_metric_t metric, int64_t *degrees)
{
    if (setting("stuck", 0))
        record("stuck");
    while (setting("stuck", 0))
        usleep(1000);
    *degrees = setting("temperature", 40 + 10 * index_of(gpu) + sensor + metric);
    return setting("temperature_status", OK);
}

amdsmi_status_t amdsmi_get_gpu_activity(amdsmi_processor_handle gpu, amdsmi_engine_usage_t *usage)
{
    *usage = (amdsmi_engine_usage_t){.gfx_activity = 60 + index_of(gpu), .umc_activity = 7, .mm_activity = 65535};
    return OK;
}

amdsmi_status_t amdsmi_get_energy_count(amdsmi_processor_handle gpu, uint64_t *count, float *step, uint64_t *time)
{
    *count = 65536 * (100 + index_of(gpu));
    *step = 15.3f;
    *time = 1000;
    return OK;
}

amdsmi_status_t amdsmi_get_soc_pstate(amdsmi_processor_handle gpu, amdsmi_dpm_policy_t *policy)
{
    *policy = (amdsmi_dpm_policy_t){3, 1 + index_of(gpu), {{10, "a"}, {20, "b"}, {30, "c"}}};
    return OK;
}

amdsmi_status_t amdsmi_gpu_validate_ras_eeprom(amdsmi_processor_handle gpu)
{
    return index_of(gpu) == 0 ? setting("eeprom_status", OK) : AMDSMI_STATUS_NO_PERM;
}

amdsmi_status_t amdsmi_get_gpu_process_isolation(amdsmi_processor_handle gpu, uint32_t *isolated)
{
    *isolated = index_of(gpu);
    return OK;
}

amdsmi_status_t amdsmi_get_power_cap_info(amdsmi_processor_handle gpu, uint32_t sensor, amdsmi_power_cap_info_t *info)
{
    (void)gpu, (void)sensor;
    *info = (amdsmi_power_cap_info_t){.power_cap = 500000000, .min_power_cap = 100000000, .max_power_cap = 700000000};
    return OK;
}

amdsmi_status_t amdsmi_get_clk_freq(amdsmi_processor_handle gpu, amdsmi_clk_type_t clock, amdsmi_frequencies_t *levels)
{
    (void)gpu, (void)clock;
    *levels = (amdsmi_frequencies_t){true, 4, 0, {19000000, 500000000, 900000000, 1300000000}};
    return OK;
}

/* Only the first GPU has counters. A counter's handle is its event type plus one. */
amdsmi_status_t amdsmi_gpu_counter_group_supported(amdsmi_processor_handle gpu, amdsmi_event_group_t group)
{
    return index_of(gpu) == 0 && group == AMDSMI_EVNT_GRP_XGMI ? OK : AMDSMI_STATUS_NOT_SUPPORTED;
}

amdsmi_status_t amdsmi_get_gpu_available_counters(amdsmi_processor_handle gpu, amdsmi_event_group_t group,
                                                  uint32_t *available)
{
    *available = setting("free_counters", 4);
    return amdsmi_gpu_counter_group_supported(gpu, group);
}

amdsmi_status_t amdsmi_gpu_create_counter(amdsmi_processor_handle gpu, amdsmi_event_type_t type,
                                          amdsmi_event_handle_t *counter)
{
    (void)gpu;
    record("create %d", type);
    *counter = type + 1;
    return OK;
}

amdsmi_status_t amdsmi_gpu_control_counter(amdsmi_event_handle_t counter, amdsmi_counter_command_t command,
                                           void *unused)
{
    (void)unused;
    record("%s %lu", command == AMDSMI_CNTR_CMD_START ? "start" : "stop", counter - 1);
    return setting("counter_status", OK);
}

amdsmi_status_t amdsmi_gpu_read_counter(amdsmi_event_handle_t counter, amdsmi_counter_value_t *value)
{
    *value = (amdsmi_counter_value_t){100 * counter, 1000, setting("running", 1000)};
    return OK;
}

amdsmi_status_t amdsmi_gpu_destroy_counter(amdsmi_event_handle_t counter)
{
    record("destroy %lu", counter - 1);
    return OK;
}
