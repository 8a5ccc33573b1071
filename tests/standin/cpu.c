/* CPU readings. Most are a number of their own plus the index of the socket or core. */
#include <string.h>

#include "standin.h"

#define READING(name, type, value)                                       \
    amdsmi_status_t amdsmi_get_cpu_##name(amdsmi_processor_handle cpu, type *out) \
    {                                                                    \
        *out = (value) + index_of(cpu);                                  \
        return OK;                                                       \
    }

READING(socket_power, uint32_t, 215000)
READING(socket_power_cap, uint32_t, 360000)
READING(socket_power_cap_max, uint32_t, 400000)
READING(pwr_svi_telemetry_all_rails, uint32_t, 190000)
READING(socket_energy, uint64_t, 9000000000000)
READING(cclk_limit, uint32_t, 3400)
READING(hsmp_proto_ver, uint32_t, 5)
READING(prochot_status, uint32_t, 0)
READING(core_energy, uint64_t, 70000000000)
READING(core_current_freq_limit, uint32_t, 3100)
READING(core_boostlimit, uint32_t, 3700)

amdsmi_status_t amdsmi_get_cpu_socket_freq_range(amdsmi_processor_handle cpu, uint16_t *most, uint16_t *least)
{
    *most = 3800 + index_of(cpu);
    *least = 400;
    return OK;
}

amdsmi_status_t amdsmi_get_cpu_socket_current_active_freq_limit(amdsmi_processor_handle cpu, uint16_t *limit,
                                                                char **causes)
{
    *limit = 3300 + index_of(cpu);
    for (int cause = 0; cause < 8; cause++)
        causes[cause] = "a cause";
    return OK;
}

amdsmi_status_t amdsmi_get_cpu_fclk_mclk(amdsmi_processor_handle cpu, uint32_t *fabric, uint32_t *memory)
{
    *fabric = 1800 + index_of(cpu);
    *memory = 2400;
    return OK;
}

amdsmi_status_t amdsmi_get_cpu_ddr_bw(amdsmi_processor_handle cpu, amdsmi_ddr_bw_metrics_t *ddr)
{
    *ddr = (amdsmi_ddr_bw_metrics_t){.max_bw = 460 + index_of(cpu), .utilized_bw = 115, .utilized_pct = 25};
    return OK;
}

amdsmi_status_t amdsmi_get_cpu_hsmp_driver_version(amdsmi_processor_handle cpu, amdsmi_hsmp_driver_version_t *version)
{
    *version = (amdsmi_hsmp_driver_version_t){.major = 2, .minor = 3 + index_of(cpu)};
    return OK;
}

amdsmi_status_t amdsmi_get_cpu_smu_fw_version(amdsmi_processor_handle cpu, amdsmi_smu_fw_version_t *version)
{
    *version = (amdsmi_smu_fw_version_t){.major = 0x55, .minor = 0x44, .debug = index_of(cpu), .unused = 0x99};
    return OK;
}

/* The digits are the link's number, the direction's bit and the socket. */
static amdsmi_status_t bandwidth(char letter, amdsmi_processor_handle cpu, amdsmi_link_id_bw_type_t link, uint32_t *out)
{
    *out = 100 * (link.link_name[1] - '0') + 10 * link.bw_type + index_of(cpu);
    return link.link_name[0] == letter && link.link_name[2] == 0 ? OK : AMDSMI_STATUS_INVAL;
}

amdsmi_status_t amdsmi_get_cpu_current_io_bandwidth(amdsmi_processor_handle cpu, amdsmi_link_id_bw_type_t link,
                                                    uint32_t *out)
{
    return bandwidth('P', cpu, link, out);
}

amdsmi_status_t amdsmi_get_cpu_current_xgmi_bw(amdsmi_processor_handle cpu, amdsmi_link_id_bw_type_t link,
                                               uint32_t *out)
{
    return bandwidth('G', cpu, link, out);
}

amdsmi_status_t amdsmi_get_cpu_dimm_thermal_sensor(amdsmi_processor_handle cpu, uint8_t dimm,
                                                   amdsmi_dimm_thermal_t *thermal)
{
    *thermal = (amdsmi_dimm_thermal_t){.dimm_addr = dimm, .temp = 40.75f + dimm + index_of(cpu)};
    return dimm < 12 ? OK : AMDSMI_STATUS_INVAL;
}

/* These two leave every bit around their fields set. */
amdsmi_status_t amdsmi_get_cpu_dimm_power_consumption(amdsmi_processor_handle cpu, uint8_t dimm,
                                                      amdsmi_dimm_power_t *power)
{
    memset(power, 0xff, sizeof *power);
    power->power = 5000 + 10 * dimm + index_of(cpu);
    return OK;
}

amdsmi_status_t amdsmi_get_cpu_dimm_temp_range_and_refresh_rate(amdsmi_processor_handle cpu, uint8_t dimm,
                                                                amdsmi_temp_range_refresh_rate_t *rate)
{
    memset(rate, 0xff, sizeof *rate);
    rate->range = dimm;
    rate->ref_rate = index_of(cpu);
    return OK;
}

#define HOST_READING(name, value)                  \
    amdsmi_status_t amdsmi_get_##name(uint32_t *out) \
    {                                              \
        *out = (value);                            \
        return OK;                                 \
    }

HOST_READING(threads_per_core, 2)
HOST_READING(cpu_family, 0x19)
HOST_READING(cpu_model, 0x11)
