/* A program that knows PAPI and nothing of smitap. */
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>

#include "check.h"

/* Prints the value of each name. */
static void print_values(char **names, int count) {
    long long values[count];
    int set = set_of(names[0]);
    for (int i = 1; i < count; i++) OK(PAPI_add_named_event(set, names[i]));
    OK(PAPI_start(set));
    OK(PAPI_read(set, values));
    OK(PAPI_stop(set, NULL));
    for (int i = 0; i < count; i++) printf("%lld\n", values[i]);
    destroy(set);
}

static void names(void) {
    int code, listed = PAPI_NATIVE_MASK, count = 0, component = PAPI_get_component_index("amd_smi");
    char name[PAPI_MAX_STR_LEN];
    PAPI_event_info_t info;
    OK(PAPI_event_name_to_code("amd_smi:::POWER_CURRENT", &code));
    OK(PAPI_get_event_info(code, &info));
    GIVES(strcmp(info.symbol, "amd_smi:::power_current:device=0") || strcmp(info.units, "W"), 0);
    GIVES(PAPI_event_name_to_code("amd_smi:::power_current:device=99", &code), PAPI_ENOEVNT);
    GIVES(PAPI_event_name_to_code("amd_smi:::power_current:device=0:device=1", &code), PAPI_ENOEVNT);
    /* An MI300 has no edge sensor. */
    GIVES(PAPI_event_name_to_code("amd_smi:::temp_current_sensor=0", &code), PAPI_ENOEVNT);
    OK(PAPI_event_name_to_code("amd_smi:::LIFETIME_energy", &code));
    OK(PAPI_get_event_info(code, &info));
    CHECK(strcmp(info.symbol, "amd_smi:::lifetime_energy:device=0") == 0 && info.value_type == PAPI_VALUETYPE_ABSOLUTE);
    GIVES(PAPI_event_name_to_code("amd_smi:::lifetime_power", &code), PAPI_ENOEVNT);
    GIVES(PAPI_event_name_to_code("amd_smi:::lifetime_", &code), PAPI_ENOEVNT);
    GIVES(PAPI_event_name_to_code("amd_smi:::power:visible=all", &code), PAPI_ENOEVNT);
    OK(PAPI_enum_cmp_event(&listed, PAPI_ENUM_FIRST, component));
    do {
        OK(PAPI_event_code_to_name(listed, name));
        OK(PAPI_event_name_to_code(name, &code));
        count++;
    } while (PAPI_enum_cmp_event(&listed, PAPI_ENUM_EVENTS, component) == PAPI_OK);
    GIVES(count > 50 && count == PAPI_get_component_info(component)->num_native_events, 1);
}

/* The node's clock stands still. */
static void life_cycle(void) {
    long long first[3], values[3];
    int set = set_of("amd_smi:::energy_consumed:device=0");
    OK(PAPI_add_named_event(set, "amd_smi:::mem_total_VRAM:device=1"));
    OK(PAPI_add_named_event(set, "amd_smi:::lifetime_energy_consumed:device=0"));
    OK(PAPI_start(set));
    GIVES(PAPI_start(set), PAPI_EISRUN);
    OK(PAPI_read(set, first));
    CHECK(first[0] == 0 && first[1] > 0 && first[2] > 0);
    OK(PAPI_reset(set));
    OK(PAPI_stop(set, values));
    GIVES(memcmp(values, first, sizeof first), 0);
    GIVES(PAPI_stop(set, values), PAPI_ENOTRUN);
    OK(PAPI_remove_named_event(set, "amd_smi:::energy_consumed:device=0"));
    OK(PAPI_start(set));
    OK(PAPI_stop(set, values));
    CHECK(values[0] == first[1] && values[1] == first[2]);
    destroy(set);
}

static void *start_and_stop(void *name) {
    OK(PAPI_register_thread());
    int set = set_of(name), result = PAPI_start(set);
    if (result == PAPI_OK) OK(PAPI_stop(set, NULL));
    destroy(set);
    OK(PAPI_unregister_thread());
    return (void *)(long)result;
}

static long start_on_a_thread(const char *name) {
    pthread_t thread;
    void *result;
    GIVES(pthread_create(&thread, NULL, start_and_stop, (void *)name) || pthread_join(thread, &result), 0);
    return (long)result;
}

static void conflict(int wanted) {
    OK(PAPI_thread_init(pthread_self));
    int set = set_of("amd_smi:::power_current:device=0");
    OK(PAPI_start(set));
    GIVES(start_on_a_thread("amd_smi:::gfx_activity:device=0"), wanted);
    OK(start_on_a_thread("amd_smi:::gfx_activity:device=1"));
    OK(PAPI_stop(set, NULL));
    OK(start_on_a_thread("amd_smi:::gfx_activity:device=0"));
    destroy(set);
}

static void write_cap(void) {
    /* The value ends at the edge of mapped memory, so that reading past it is fatal. */
    long page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    GIVES(mprotect(pages + page, page, PROT_NONE), 0);
    long long *cap = (long long *)(pages + page) - 1, values[2] = {400000000, 1};
    int set = set_of("amd_smi:::power_cap:device=0");
    OK(PAPI_start(set));
    *cap = 500000000;
    OK(PAPI_write(set, cap));
    *cap = 9000000000;
    GIVES(PAPI_write(set, cap), PAPI_EINVAL);
    OK(PAPI_stop(set, NULL));
    OK(PAPI_add_named_event(set, "amd_smi:::power_current:device=0"));
    OK(PAPI_start(set));
    GIVES(PAPI_write(set, values), PAPI_ENOSUPP);
    OK(PAPI_stop(set, values));
    GIVES(values[0], 500000000);
    destroy(set);
}

/* A rate needs two samples of the firmware's, and has no value without them. */
static void rate(int is_sampling) {
    long long value = 0;
    int set = set_of("amd_smi:::power_from_energy:device=0");
    OK(PAPI_start(set));
    OK(PAPI_reset(set));
    OK(PAPI_stop(set, &value));
    GIVES(is_sampling ? value > 0 : value == LLONG_MIN, 1);
    destroy(set);
}

/* `file` is the mem_info_vram_used of device 0, which this empties. */
static void missing_value(const char *file) {
    long long before[2], values[2];
    int set = set_of("amd_smi:::mem_usage_VRAM:device=0");
    OK(PAPI_add_named_event(set, "amd_smi:::power_current:device=0"));
    OK(PAPI_start(set));
    OK(PAPI_read(set, before));
    GIVES(truncate(file, 0), 0);
    OK(PAPI_read(set, values));
    GIVES(before[0] > 0 && values[0] == LLONG_MIN && values[1] == before[1], 1);
    OK(PAPI_stop(set, values));
    GIVES(values[0] == LLONG_MIN && values[1] == before[1], 1);
    destroy(set);
    /* A set that is left running gives up its claim with the shutdown. */
    OK(PAPI_start(set_of("amd_smi:::mem_usage_VRAM:device=0")));
    PAPI_shutdown();
    GIVES(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
    OK(PAPI_start(set = set_of("amd_smi:::power_current:device=0")));
    OK(PAPI_stop(set, NULL));
}

int main(int argc, char **argv) {
    GIVES(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
    if (argc > 2 && strcmp(argv[1], "values") == 0) {
        print_values(argv + 2, argc - 2);
    } else if (argc == 3 && strcmp(argv[1], "missing") == 0) {
        missing_value(argv[2]);
    } else if (argc == 2 && strcmp(argv[1], "rate") == 0) {
        rate(1);
    } else {
        rate(0);
        names();
        life_cycle();
        conflict(getenv("PAPI_AMDSMI_EXCLUSIVE") ? PAPI_ECNFLCT : PAPI_OK);
        write_cap();
    }
    PAPI_shutdown();
    return 0;
}
