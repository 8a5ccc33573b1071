/* A made-up E-SMI, to be loaded ahead of the real one under the real AMD SMI: two sockets of four cores, with a
 * DIMM on each of twelve channels. Most readings are a number of their own plus the socket's or core's index.
 *
 * While ESMI_STATUS is set, every reading fails with that status and writes nothing. */
#include <stdint.h>
#include <stdlib.h>

enum { SUCCESS = 0, INVALID_INPUT = 18, CHANNELS = 12 };

struct version { uint32_t major, minor; };
struct firmware { uint8_t debug, minor, major, unused; };
struct ddr { uint32_t most, used, percent; };
struct link { int direction; char *name; };
struct dimm_range { uint8_t range : 3, refresh : 1; };
struct dimm_power { uint16_t milliwatts : 15, age : 9; uint8_t address; };
struct dimm_thermal { uint16_t sensor : 11, age : 9; uint8_t address; float degrees; };

int esmi_init(void) { return SUCCESS; }
void esmi_exit(void) {}
int esmi_number_of_sockets_get(uint32_t *out) { return *out = 2, SUCCESS; }
int esmi_number_of_cpus_get(uint32_t *out) { return *out = 16, SUCCESS; }
int esmi_threads_per_core_get(uint32_t *out) { return *out = 2, SUCCESS; }
int esmi_cpu_family_get(uint32_t *out) { return *out = 0x19, SUCCESS; }
int esmi_cpu_model_get(uint32_t *out) { return *out = 0x11, SUCCESS; }

#define READING(name, parameters, ...)              \
    int esmi_##name##_get parameters                \
    {                                               \
        const char *status = getenv("ESMI_STATUS"); \
        if (status)                                 \
            return atoi(status);                    \
        __VA_ARGS__;                                \
        return SUCCESS;                             \
    }
#define NUMBER(name, type, value) READING(name, (uint8_t index, type *out), *out = (value) + index)

NUMBER(socket_power, uint32_t, 215000)
NUMBER(socket_power_cap, uint32_t, 360000)
NUMBER(socket_power_cap_max, uint32_t, 400000)
NUMBER(pwr_svi_telemetry_all_rails, uint32_t, 190000)
NUMBER(socket_energy, uint64_t, 9000000000000)
NUMBER(cclk_limit, uint32_t, 3400)
NUMBER(prochot_status, uint32_t, 0)
NUMBER(core_energy, uint64_t, 70000000000)
NUMBER(current_freq_limit_core, uint32_t, 3100)
NUMBER(core_boostlimit, uint32_t, 3700)

READING(hsmp_proto_ver, (uint32_t *out), *out = 5)
READING(hsmp_driver_version, (struct version *out), *out = (struct version){2, 3})
READING(smu_fw_version, (struct firmware *out), *out = (struct firmware){0x01, 0x44, 0x55, 0x99})
READING(socket_freq_range, (uint8_t socket, uint16_t *most, uint16_t *least), *most = 3800 + socket, *least = 400)
READING(fclk_mclk, (uint8_t socket, uint32_t *fabric, uint32_t *memory), *fabric = 1800 + socket, *memory = 2400)
READING(ddr_bw, (uint8_t socket, struct ddr *out), *out = (struct ddr){460 + socket, 115, 25})
READING(socket_current_active_freq_limit, (uint8_t socket, uint16_t *limit, const char **causes),
        *limit = 3300 + socket, causes[0] = "cHTC-Active")

/* The digits are the link's number, the direction's bit and the socket. */
#define BANDWIDTH(function, letter)                                      \
    READING(function, (uint8_t socket, struct link link, uint32_t *out), \
            if (link.name[0] != letter) return INVALID_INPUT;            \
            *out = 100 * (link.name[1] - '0') + 10 * link.direction + socket)

BANDWIDTH(current_io_bandwidth, 'P')
BANDWIDTH(current_xgmi_bw, 'G')

/* An address with bit 7 set names a channel. Any other slot is empty, and reads as zeros. */
#define DIMM(name, type, ...)                                               \
    READING(name, (uint8_t socket, uint8_t address, struct type *out),      \
            unsigned channel = address - 0x80u;                             \
            *out = channel < CHANNELS ? (struct type){__VA_ARGS__} : (struct type){0})

DIMM(dimm_thermal_sensor, dimm_thermal, 163, 1, address, 40.75f + channel + socket)
DIMM(dimm_power_consumption, dimm_power, 5000 + 10 * channel + socket, 1, address)
DIMM(dimm_temp_range_and_refresh_rate, dimm_range, channel, socket)
