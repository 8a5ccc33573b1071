/* A GPU's readings, processes, controls, counters and notices. */
#include <stdlib.h>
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

amdsmi_status_t amdsmi_get_gpu_process_list(amdsmi_processor_handle gpu, uint32_t *count, amdsmi_proc_info_t *list)
{
    uint32_t room = *count;
    *count = index_of(gpu) == 0 ? setting("processes", 0) : 0;
    for (uint32_t at = 0; at < *count && at < room; at++)
        list[at] = (amdsmi_proc_info_t){
            .pid = 1000 + at,
            .mem = 2000 + at,
            .engine_usage = {.gfx = 3000 + at, .enc = 4000 + at},
            .memory_usage = {.gtt_mem = 5000 + at, .cpu_mem = 6000 + at, .vram_mem = 7000 + at},
            .cu_occupancy = 80 + at,
        };
    return *count > room ? AMDSMI_STATUS_OUT_OF_RESOURCES : OK;
}

amdsmi_status_t amdsmi_get_power_cap_info(amdsmi_processor_handle gpu, uint32_t sensor, amdsmi_power_cap_info_t *info)
{
    (void)gpu, (void)sensor;
    *info = (amdsmi_power_cap_info_t){.power_cap = 500000000, .min_power_cap = 100000000, .max_power_cap = 700000000};
    return OK;
}

amdsmi_status_t amdsmi_get_gpu_fan_speed_max(amdsmi_processor_handle gpu, uint32_t sensor, uint64_t *scale)
{
    (void)gpu, (void)sensor;
    *scale = 255;
    return OK;
}

amdsmi_status_t amdsmi_get_gpu_perf_level(amdsmi_processor_handle gpu, amdsmi_dev_perf_level_t *level)
{
    (void)gpu;
    *level = AMDSMI_DEV_PERF_LEVEL_AUTO;
    return OK;
}

amdsmi_status_t amdsmi_get_clk_freq(amdsmi_processor_handle gpu, amdsmi_clk_type_t clock, amdsmi_frequencies_t *levels)
{
    (void)gpu, (void)clock;
    *levels = (amdsmi_frequencies_t){true, 4, 0, {19000000, 500000000, 900000000, 1300000000}};
    return OK;
}

static amdsmi_status_t set(const char *control, amdsmi_processor_handle gpu, uint32_t which, uint64_t value)
{
    amdsmi_status_t status = setting("write_status", OK);
    if (status == OK)
        record("%s %u %u %lu", control, index_of(gpu), which, value);
    return status;
}

amdsmi_status_t amdsmi_set_power_cap(amdsmi_processor_handle gpu, uint32_t sensor, uint64_t cap)
{
    return set("cap", gpu, sensor, cap);
}

amdsmi_status_t amdsmi_set_gpu_fan_speed(amdsmi_processor_handle gpu, uint32_t sensor, uint64_t speed)
{
    return set("fan", gpu, sensor, speed);
}

amdsmi_status_t amdsmi_set_clk_freq(amdsmi_processor_handle gpu, amdsmi_clk_type_t clock, uint64_t levels)
{
    return set("clock", gpu, clock, levels);
}

amdsmi_status_t amdsmi_set_gpu_perf_level(amdsmi_processor_handle gpu, amdsmi_dev_perf_level_t level)
{
    return set("level", gpu, 0, level);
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

/* `notices0` and `notices1` are how many each GPU has raised. Every thermal one follows a page fault. */
static long delivered[GPUS];
static uint64_t masks[GPUS];

static long raised(uint32_t gpu)
{
    return 2 * setting(gpu == 0 ? "notices0" : "notices1", 0);
}

amdsmi_status_t amdsmi_init_gpu_event_notification(amdsmi_processor_handle gpu)
{
    record("subscribe %u", index_of(gpu));
    delivered[index_of(gpu)] = raised(index_of(gpu));
    return OK;
}

amdsmi_status_t amdsmi_set_gpu_event_notification_mask(amdsmi_processor_handle gpu, uint64_t mask)
{
    masks[index_of(gpu)] = mask;
    return OK;
}

amdsmi_status_t amdsmi_get_gpu_event_notification(int timeout, uint32_t *count, amdsmi_evt_notification_data_t *data)
{
    uint32_t room = *count;
    if (timeout != 0)
        abort();
    *count = 0;
    for (uint32_t gpu = 0; gpu < GPUS; gpu++) {
        if (!(masks[gpu] & AMDSMI_EVENT_MASK_FROM_INDEX(AMDSMI_EVT_NOTIF_THERMAL_THROTTLE)))
            continue;
        for (long end = raised(gpu); delivered[gpu] < end && *count < room; delivered[gpu]++)
            data[(*count)++] = (amdsmi_evt_notification_data_t){
                &gpus[gpu], delivered[gpu] % 2 ? AMDSMI_EVT_NOTIF_THERMAL_THROTTLE : AMDSMI_EVT_NOTIF_VMFAULT, ""};
    }
    return *count > 0 ? OK : AMDSMI_STATUS_NO_DATA;
}

amdsmi_status_t amdsmi_stop_gpu_event_notification(amdsmi_processor_handle gpu)
{
    record("unsubscribe %u", index_of(gpu));
    masks[index_of(gpu)] = 0;
    return OK;
}
