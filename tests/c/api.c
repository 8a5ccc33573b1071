/* Every call of the C API on a simulated node, with good and bad input. */
#include "check.h"

static const char *const NAMES[] = {"power:device=0", "energy:device=1", "temperature"};

static smitap *open_model(const char *model) {
    smitap_options options = SMITAP_OPTIONS_INIT;
    options.simulation = model;
    smitap *node;
    OK(smitap_open(&options, &node));
    return node;
}

static void devices(void) {
    smitap *node = open_model("mi250x:4");
    size_t count;
    bool simulated;
    const smitap_device *device;
    char version[64];
    OK(smitap_device_count(node, &count));
    OK(smitap_is_simulated(node, &simulated));
    OK(smitap_driver_version(node, version, sizeof version, NULL));
    OK(smitap_device_get(node, 3, &device));
    CHECK(count == 4 && simulated && version[0]);
    CHECK(device->index == 3 && device->package == 1 && device->package_owner == 2);
    CHECK(strcmp(device->arch, "gfx90a") == 0 && strstr(device->name, "MI250") && strlen(device->pci) == 12);
    FAILS(smitap_device_get(node, 4, &device), SMITAP_ERROR_UNKNOWN_DEVICE, "no device 4");
    smitap_close(node);
}

static void options(void) {
    smitap *node;
    smitap_options unset = {0};
    FAILS(smitap_open(&unset, &node), SMITAP_ERROR_OPTION, "SMITAP_OPTIONS_INIT");
    CHECK(node == NULL);

    /* An older caller's struct ends early: what follows it is not read. */
    smitap_options older = {.size = offsetof(smitap_options, library), "SysFS", "mi210:1", (const char *)1};
    OK(smitap_open(&older, &node));
    smitap_close(node);

    struct {
        smitap_options known;
        const char *added;
    } newer = {{.size = sizeof newer, .simulation = "mi210:1"}, NULL};
    OK(smitap_open(&newer.known, &node));
    smitap_close(node);
    newer.added = "set";
    FAILS(smitap_open(&newer.known, &node), SMITAP_ERROR_OPTION, "lacks");

    smitap_options wrong = {.size = sizeof wrong, .source = "rocm"};
    FAILS(smitap_open(&wrong, &node), SMITAP_ERROR_OPTION, "rocm");
    wrong.source = "\xff";
    FAILS(smitap_open(&wrong, &node), SMITAP_ERROR_UTF8, "source");
}

static void derived(void) {
    const char *defines[] = {"twice[W]=2 * power_cap / 1000000", NULL}, *name = "twice";
    smitap_options options = {.size = sizeof options, .simulation = "mi300x:1", .defines = defines};
    smitap *node;
    smitap_event *event, *again;
    int64_t value;
    OK(smitap_open(&options, &node));
    OK(smitap_set_read(running_set(node, &name, 1), &value, NULL, 1));
    OK(smitap_event_find(node, name, &event));
    OK(smitap_event_of_code(node, event->code, &again));
    CHECK(value == 1500 && strcmp(again->unit, "W") == 0 && !again->spans_readings);
    options.definitions = "/no/such.toml";
    CHECK(smitap_open(&options, &node) != SMITAP_OK && strstr(smitap_last_error(), "such.toml"));
}

static void decoders(void) {
    /* A version 1.3 table: 300 W at byte 22, and 2^24 counts of 2^-16 J at byte 24. */
    uint8_t table[120], statuses[3], status;
    memset(table, 0xff, sizeof table);
    memcpy(table, "\x78\0\1\3", 4);
    memcpy(table + 22, "\x2c\1\0\0\0\1\0\0\0\0", 10);
    const char *names[] = {"power", "energy", "temperature"};
    uint32_t codes[3];
    int64_t values[3];
    for (int i = 0; i < 3; i++) OK(smitap_name_to_code(names[i], &codes[i]));
    OK(smitap_decode_table(table, 120, true, codes, values, NULL, 2));
    CHECK(values[0] == 300000000 && values[1] == 256000000);
    CHECK(smitap_decode_table(table, 120, false, codes, values, statuses, 3) == SMITAP_PARTIAL);
    CHECK(values[0] == 300000000 && values[1] == SMITAP_NO_VALUE && statuses[2] == SMITAP_STATUS_UNSUPPORTED);
    CHECK(smitap_decode_table(table, 100, true, codes, values, statuses, 3) == SMITAP_PARTIAL);
    CHECK(values[0] == SMITAP_NO_VALUE && statuses[0] == SMITAP_STATUS_MALFORMED);
    CHECK(smitap_decode_table(NULL, 120, true, codes, values, NULL, 3) == SMITAP_ERROR_NULL);

    const char *levels = "S: 19Mhz *\n0: 500Mhz\n";
    OK(smitap_decode_text(SMITAP_FILE_CLOCK, levels, strlen(levels), values, NULL));
    CHECK(values[0] == 19);
    CHECK(smitap_decode_text(SMITAP_FILE_SENSOR, "65535\n", 6, values, &status) == SMITAP_PARTIAL);
    CHECK(values[0] == SMITAP_NO_VALUE && status == SMITAP_STATUS_UNSUPPORTED);
    FAILS(smitap_decode_text(99, "1", 1, values, NULL), SMITAP_ERROR_RANGE, "99");

    /* One event in two slots. Frame 1 is in the second: its stamp, number, time, flag, value and status. */
    const uint64_t ring[13] = {1, 0, 0, 0, 0, 0, 0, 1, 1, 5000, 0, 42, SMITAP_STATUS_ESTIMATED};
    smitap_stamp stamp;
    OK(smitap_ring_read(ring, 13, SMITAP_LATEST, values, statuses, 1, &stamp));
    CHECK(values[0] == 42 && statuses[0] == SMITAP_STATUS_ESTIMATED && stamp.number == 1 && stamp.time_ns == 5000);
    CHECK(smitap_ring_read(ring, 13, 2, values, NULL, 1, NULL) == SMITAP_ERROR_NOT_YET);
    CHECK(smitap_ring_read(ring, 12, 1, values, NULL, 1, NULL) == SMITAP_ERROR_COUNT);
    CHECK(smitap_ring_read(ring, 13, 1, values, NULL, SIZE_MAX, NULL) == SMITAP_ERROR_COUNT);
    CHECK(smitap_ring_read(NULL, 13, 1, values, NULL, 1, NULL) == SMITAP_ERROR_NULL);
}

static void codec(void) {
    uint32_t code, again;
    char text[SMITAP_NAME_SIZE];
    size_t needed, names = 0;
    smitap_code_info info;
    OK(smitap_name_to_code(" AMD_SMI:::Temp_Current_Sensor=1:device=105 ", &code));
    OK(smitap_code_to_name(code, text, sizeof text, &needed));
    CHECK(strcmp(text, "temp_current_sensor=1:device=105") == 0 && needed == strlen(text) + 1);
    OK(smitap_name_to_code("energy:device=0", &code));
    OK(smitap_code_to_info(code, &info));
    CHECK(strcmp(info.unit, "uJ") == 0 && strcmp(info.category, "energy") == 0 && !info.writable);
    CHECK(info.kind == SMITAP_KIND_COUNTER && info.scope == SMITAP_SCOPE_PACKAGE && info.device == 0);
    for (code = smitap_code_next(SMITAP_NO_CODE); code != SMITAP_NO_CODE; code = smitap_code_next(code)) {
        OK(smitap_code_to_name(code, text, sizeof text, NULL));
        OK(smitap_name_to_code(text, &again));
        CHECK(again == code && smitap_code_to_description(code, NULL, 0, &needed) == SMITAP_ERROR_BUFFER);
        CHECK(needed > 10);
        names++;
    }
    CHECK(names > 500);
    FAILS(smitap_name_to_code("power:device=128", &code), SMITAP_ERROR_UNKNOWN_DEVICE, "127");
    FAILS(smitap_name_to_code("power:device=256", &code), SMITAP_ERROR_UNKNOWN_DEVICE, "127");
    FAILS(smitap_code_to_info(0x7fffffff, &info), SMITAP_ERROR_UNKNOWN_EVENT, "0x7fffffff");
}

static void events(void) {
    smitap *node = open_model("mi250x:4");
    smitap_list *list;
    smitap_event *event, *again;
    size_t count, found = 0;
    char text[256];
    bool exists;
    OK(smitap_list_create(node, &list));
    OK(smitap_list_count(list, &count));
    for (size_t i = 0; i < count; i++) {
        const smitap_event *entry;
        OK(smitap_list_get(list, i, &entry));
        if (strcmp(entry->name, "power") == 0) {
            CHECK(entry->device_count == 2 && entry->devices[0] == 0 && entry->devices[1] == 2);
            found++;
        } else if (entry->kind == SMITAP_KIND_TEXT) {
            /* The value of a text event is the djb2 hash of its text. */
            uint64_t hash = 5381;
            int64_t value;
            smitap_set *set = running_set(node, &entry->name, 1);
            OK(smitap_set_read(set, &value, NULL, 1));
            OK(smitap_text(node, entry->name, text, sizeof text, NULL));
            for (const char *c = text; *c; c++) hash = hash * 33 + (unsigned char)*c;
            CHECK((uint64_t)value == hash);
            smitap_set_destroy(set);
            found++;
        }
    }
    CHECK(found > 2);
    OK(smitap_event_find(node, "POWER:device=2", &event));
    OK(smitap_event_of_code(node, event->code, &again));
    CHECK(strcmp(again->full_name, "power:device=2") == 0 && strcmp(again->unit, "uW") == 0);
    CHECK(again->device == 2 && again->kind == SMITAP_KIND_GAUGE && again->description[0]);
    CHECK(smitap_event_exists(node, "power:device=2", &exists) == SMITAP_OK && exists);
    CHECK(smitap_event_exists(node, "power_current:device=2", &exists) == SMITAP_OK && !exists);
    OK(smitap_reason(node, "power:device=3", SMITAP_STATUS_SHARED, text, sizeof text, NULL));
    CHECK(strstr(text, "device 2"));
    smitap_close(node);
    smitap_list_destroy(list);
    smitap_event_free(event);
    smitap_event_free(again);
}

static void life_cycle(void) {
    smitap *node = open_model("mi300x:2");
    smitap_set *set, *first, *second;
    smitap_event *event;
    int64_t before[3], after[3];
    OK(smitap_set_create(node, NAMES, 3, &set));
    FAILS(smitap_set_read(set, before, NULL, 3), SMITAP_ERROR_NOT_RUNNING, "not running");
    FAILS(smitap_set_reset(set), SMITAP_ERROR_NOT_RUNNING, "not running");
    FAILS(smitap_set_stop(set), SMITAP_ERROR_NOT_RUNNING, "not running");
    OK(smitap_set_start(set));
    FAILS(smitap_set_start(set), SMITAP_ERROR_RUNNING, "already");
    OK(smitap_set_read(set, before, NULL, 3));
    OK(smitap_set_reset(set));
    OK(smitap_set_read(set, after, NULL, 3));
    CHECK(before[0] > 50000000 && before[0] < 800000000 && after[1] >= 0 && after[1] < before[1]);
    OK(smitap_set_event(set, 2, &event));
    CHECK(strcmp(event->full_name, "temperature:device=0") == 0 && strcmp(event->source, "sim") == 0);
    smitap_event_free(event);

    OK(smitap_set_create_exclusive(node, NAMES, 2, &first));
    OK(smitap_set_create_exclusive(node, NAMES + 1, 1, &second));
    smitap_close(node);
    OK(smitap_set_start(first));
    FAILS(smitap_set_start(second), SMITAP_ERROR_CONFLICT, "device 1");
    OK(smitap_set_read(set, after, NULL, 3));
    smitap_set_destroy(first);
    OK(smitap_set_start(second));
    OK(smitap_set_stop(second));
    smitap_set_destroy(second);
    smitap_set_destroy(set);
}

static void writes(void) {
    smitap *node = open_model("mi300x:1");
    const char *names[] = {"power_cap", "power"};
    int64_t values[2], lowest, highest;
    smitap_set *set = running_set(node, names, 2);
    OK(smitap_range(node, names[0], &lowest, &highest));
    CHECK(highest == 750000000);
    OK(smitap_setting(node, "perf_level", "manual", &values[0]));
    OK(smitap_setting(node, names[0], "default", &values[1]));
    CHECK(values[0] == 3 && values[1] == SMITAP_DEFAULT);
    FAILS(smitap_setting(node, "perf_level", "high", values), SMITAP_ERROR_RANGE, "manual (3)");
    OK(smitap_set_write(set, 0, SMITAP_DEFAULT));
    OK(smitap_set_write(set, 0, 500000000));
    FAILS(smitap_set_write(set, 0, highest + 1), SMITAP_ERROR_RANGE, "750000000");
    FAILS(smitap_set_write(set, 1, 1), SMITAP_ERROR_READ_ONLY, "power");
    FAILS(smitap_set_write(set, 2, 1), SMITAP_ERROR_COUNT, "index 2");
    OK(smitap_set_read(set, values, NULL, 2));
    CHECK(values[0] == 500000000);
    smitap_set_destroy(set);
    smitap_close(node);
}

static void missing_values(void) {
    smitap *node = open_model("mi250x:2");
    smitap_set *set = running_set(node, NAMES, 3);
    smitap_sampler *sampler;
    int64_t values[2][3];
    uint8_t statuses[2][3];
    OK(smitap_sampler_start(node, NAMES, 3, 1000000, &sampler));
    FAILS(smitap_set_read(set, values[0], statuses[0], 3), SMITAP_PARTIAL, "energy:device=1 is shared");
    CHECK(smitap_sampler_latest(sampler, values[1], statuses[1], 3, NULL) == SMITAP_PARTIAL);
    for (int i = 0; i < 2; i++) {
        CHECK(values[i][0] > 0 && values[i][1] == INT64_MIN && values[i][2] > 0);
        CHECK(statuses[i][0] == SMITAP_STATUS_OK && strcmp(smitap_status_name(statuses[i][1]), "shared") == 0);
    }
    smitap_close(node);
    smitap_set_destroy(set);
    smitap_sampler_stop(sampler);
}

static void history(void) {
    smitap *node = open_model("mi300x:2");
    smitap_sampler *sampler;
    smitap_progress progress;
    smitap_event *event;
    int64_t older[3], newer[3];
    uint64_t older_ns, newer_ns;
    OK(smitap_sampler_start(node, NAMES, 3, 100000, &sampler));
    smitap_close(node);
    do {
        usleep(1000);
        OK(smitap_sampler_progress(sampler, &progress));
    } while (progress.oldest == 1);
    OK(smitap_sampler_frame(sampler, progress.latest - 1, older, NULL, 3, &older_ns));
    OK(smitap_sampler_latest(sampler, newer, NULL, 3, &newer_ns));
    CHECK(older_ns < newer_ns && older[1] <= newer[1]);
    CHECK(smitap_sampler_frame(sampler, 1, older, NULL, 3, NULL) == SMITAP_ERROR_OVERWRITTEN);
    CHECK(smitap_sampler_frame(sampler, 1ull << 40, older, NULL, 3, NULL) == SMITAP_ERROR_NOT_YET);
    CHECK(smitap_sampler_frame(sampler, UINT64_MAX, older, NULL, 3, NULL) != SMITAP_OK);
    OK(smitap_sampler_event(sampler, 1, &event));
    CHECK(event->device == 1);
    smitap_event_free(event);
    smitap_sampler_stop(sampler);
}

static void bad_input(void) {
    smitap *node = open_model("mi300x:2");
    smitap_set *set = running_set(node, NAMES, 3), *refused;
    smitap_sampler *sampler, *none;
    smitap_event *event;
    smitap_list *list;
    smitap_progress progress;
    const smitap_event *entry;
    const smitap_device *device;
    int64_t values[4] = {7, 7, 7, 7};
    uint32_t code;
    size_t size;
    bool flag;
    char text[8] = "1234567", name[300] = {0};
    OK(smitap_sampler_start(node, NAMES, 3, 1000000, &sampler));
    OK(smitap_name_to_code("power", &code));
    OK(smitap_list_create(node, &list));
    const char *holed[] = {"power", NULL};
    const smitap_result nulls[] = {
        smitap_open(NULL, NULL),
        smitap_is_simulated(NULL, &flag), smitap_is_simulated(node, NULL),
        smitap_driver_version(NULL, name, 9, NULL), smitap_driver_version(node, NULL, 9, NULL),
        smitap_device_count(NULL, &size), smitap_device_count(node, NULL),
        smitap_device_get(NULL, 0, &device), smitap_device_get(node, 0, NULL),
        smitap_name_to_code(NULL, &code), smitap_name_to_code("power", NULL),
        smitap_code_to_name(code, NULL, 9, NULL), smitap_code_to_description(code, NULL, 9, NULL),
        smitap_code_to_info(code, NULL),
        smitap_event_find(NULL, "power", &event), smitap_event_find(node, NULL, &event),
        smitap_event_find(node, "power", NULL),
        smitap_event_of_code(NULL, code, &event), smitap_event_of_code(node, code, NULL),
        smitap_event_exists(NULL, "power", &flag), smitap_event_exists(node, "power", NULL),
        smitap_text(node, NULL, name, 9, NULL), smitap_reason(NULL, "power", 0, name, 9, NULL),
        smitap_range(node, "power_cap", NULL, values), smitap_range(node, "power_cap", values, NULL),
        smitap_list_create(node, NULL), smitap_list_count(NULL, &size), smitap_list_count(list, NULL),
        smitap_list_get(NULL, 0, &entry), smitap_list_get(list, 0, NULL),
        smitap_set_create(NULL, NAMES, 3, &refused), smitap_set_create(node, NULL, 3, &refused),
        smitap_set_create(node, holed, 2, &refused), smitap_set_create_exclusive(node, NAMES, 3, NULL),
        smitap_set_start(NULL), smitap_set_stop(NULL), smitap_set_reset(NULL), smitap_set_write(NULL, 0, 0),
        smitap_set_read(NULL, values, NULL, 3), smitap_set_read(set, NULL, NULL, 3),
        smitap_set_event(NULL, 0, &event), smitap_set_event(set, 0, NULL),
        smitap_sampler_start(NULL, NAMES, 3, 1000000, &none), smitap_sampler_start(node, NAMES, 3, 1000000, NULL),
        smitap_sampler_latest(NULL, values, NULL, 3, NULL), smitap_sampler_latest(sampler, NULL, NULL, 3, NULL),
        smitap_sampler_frame(NULL, 1, values, NULL, 3, NULL),
        smitap_sampler_progress(NULL, &progress), smitap_sampler_progress(sampler, NULL),
        smitap_sampler_event(NULL, 0, &event),
    };
    for (size_t i = 0; i < LENGTH(nulls); i++) CHECK(nulls[i] == SMITAP_ERROR_NULL);
    smitap_close(NULL), smitap_set_destroy(NULL), smitap_sampler_stop(NULL);
    smitap_event_free(NULL), smitap_list_destroy(NULL);

    const size_t counts[] = {0, 2, 4, SIZE_MAX};
    for (size_t i = 0; i < LENGTH(counts); i++) {
        FAILS(smitap_set_read(set, values, NULL, counts[i]), SMITAP_ERROR_COUNT, "3 events");
        CHECK(smitap_sampler_latest(sampler, values, NULL, counts[i], NULL) == SMITAP_ERROR_COUNT);
    }
    CHECK(values[0] == 7 && values[3] == 7);
    FAILS(smitap_set_create(node, NAMES, SIZE_MAX, &refused), SMITAP_ERROR_TOO_MANY, "4096");
    FAILS(smitap_list_get(list, SIZE_MAX, &entry), SMITAP_ERROR_COUNT, "index");
    FAILS(smitap_sampler_start(node, NAMES, 3, 0, &none), SMITAP_ERROR_OPTION, "period");
    FAILS(smitap_sampler_start(node, NAMES, 3, UINT64_MAX, &none), SMITAP_ERROR_OPTION, "period");

    FAILS(smitap_code_to_name(code, text, 5, &size), SMITAP_ERROR_BUFFER, "6 bytes");
    CHECK(size == 6 && text[0] == 0 && strcmp(text + 5, "67") == 0);
    OK(smitap_code_to_name(code, text, 6, NULL));

    memset(name, 'a', sizeof name - 1);
    FAILS(smitap_event_find(node, name, &event), SMITAP_ERROR_MALFORMED_NAME, "256");
    FAILS(smitap_event_find(node, "pow\xe9r", &event), SMITAP_ERROR_UTF8, "name");
    FAILS(smitap_event_find(node, "powr", &event), SMITAP_ERROR_UNKNOWN_EVENT, "power");
    FAILS(smitap_event_find(node, "power:device=1x", &event), SMITAP_ERROR_MALFORMED_NAME, "device=1x");
    FAILS(smitap_event_find(node, "power:device=2", &event), SMITAP_ERROR_UNKNOWN_DEVICE, "0 to 1");
    FAILS(smitap_text(node, "power", name, sizeof name, NULL), SMITAP_ERROR_UNAVAILABLE, "number");
    FAILS(smitap_reason(node, "power", 200, name, sizeof name, NULL), SMITAP_ERROR_RANGE, "200");
    CHECK(event == NULL && refused == NULL && none == NULL);
    for (int result = SMITAP_OK; result <= SMITAP_ERROR_NO_REGION; result++) {
        CHECK(strcmp(smitap_result_message(result), smitap_result_message(-1)) != 0);
    }

    OK(smitap_set_read(set, values, NULL, 3));
    smitap_list_destroy(list);
    smitap_sampler_stop(sampler);
    smitap_set_destroy(set);
    smitap_close(node);
}

int main(int argc, char **argv) {
    const scenario all[] = {
        {"devices", devices},       {"options", options}, {"codec", codec},
        {"events", events},         {"writes", writes},   {"life_cycle", life_cycle},
        {"bad_input", bad_input},   {"history", history}, {"missing_values", missing_values},
        {"derived", derived},       {"decoders", decoders},
    };
    return run_scenario(argc, argv, all, LENGTH(all));
}
