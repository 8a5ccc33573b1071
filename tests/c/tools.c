/* The calls for authors of profilers, on a simulated node of four MI300X. */
#include <math.h>

#include "check.h"

enum { MS = 1000000 };

static void job_gpus(void) {
    const char *names[] = {"cpu_energy", "power : VISIBLE . All", "temperature"}, *many[2049];
    const int wanted[] = {SMITAP_NO_DEVICE, 3, 1, 3};
    uint32_t devices[3] = {9, 9, 9};
    size_t count;
    smitap_event *event;
    smitap_sampler *sampler;
    setenv("HIP_VISIBLE_DEVICES", "3,1", 1);
    smitap *node = open_node();
    OK(smitap_job_gpus(node, NULL, 0, &count));
    OK(smitap_job_gpus(node, devices, 1, NULL));
    CHECK(count == 2 && devices[0] == 3 && devices[1] == 9);
    OK(smitap_job_gpus(node, devices, 3, NULL));
    CHECK(devices[1] == 1 && devices[2] == 9);
    FAILS(smitap_job_gpus(node, NULL, 1, NULL), SMITAP_ERROR_NULL, "devices");

    smitap_set *set = running_set(node, names, 3);
    OK(smitap_set_count(set, &count));
    CHECK(count == LENGTH(wanted));
    for (size_t i = 0; i < count; i++) {
        OK(smitap_set_event(set, i, &event));
        CHECK(event->device == wanted[i]);
    }
    OK(smitap_sampler_start(node, names, 3, MS, &sampler));
    OK(smitap_sampler_count(sampler, &count));
    CHECK(count == LENGTH(wanted));
    FAILS(smitap_event_find(node, names[1], &event), SMITAP_ERROR_MALFORMED_NAME, "several");
    for (size_t i = 0; i < LENGTH(many); i++) many[i] = names[1];
    OK(smitap_set_create(node, many, 2048, &set));
    FAILS(smitap_set_create(node, many, 2049, &set), SMITAP_ERROR_TOO_MANY, "4096");

    setenv("HIP_VISIBLE_DEVICES", "", 1);
    OK(smitap_job_gpus(node, NULL, 0, &count));
    CHECK(count == 0);
    FAILS(smitap_set_create(node, many, 1, &set), SMITAP_ERROR_OPTION, "no GPU");
}

/* The compute driver has the node's two GPUs in the order 1, 0. */
static void first_gpu(void) {
    const char *names[] = {"power", "power:visible=0"};
    smitap *node = open_node();
    for (size_t i = 0; i < LENGTH(names); i++) {
        smitap_event *event;
        OK(smitap_event_find(node, names[i], &event));
        CHECK(event->device == 1);
    }
}

static void units(void) {
    const struct {
        const char *name, *word;
        uint8_t base_unit;
        double scale;
    } cases[] = {
        {"power", "watts", SMITAP_UNIT_WATTS, 1e-6},         {"temperature", "celsius", SMITAP_UNIT_CELSIUS, 1e-3},
        {"energy", "joules", SMITAP_UNIT_JOULES, 1e-6},      {"clk_sys_current", "hertz", SMITAP_UNIT_HERTZ, 1e6},
        {"vram_share", "ratio", SMITAP_UNIT_RATIO, 1e-6},    {"perf_level", "", SMITAP_UNIT_NONE, 1},
    };
    smitap *node = open_node();
    for (size_t i = 0; i < LENGTH(cases); i++) {
        smitap_event *event;
        OK(smitap_event_find(node, cases[i].name, &event));
        CHECK(event->base_unit == cases[i].base_unit && event->scale == cases[i].scale);
        CHECK(strcmp(smitap_unit_name(event->base_unit), cases[i].word) == 0);
    }
}

/* The usual history of this sampler would hold 2,048 frames. */
static void long_history(void) {
    const char *name = "power";
    smitap_sampler *sampler;
    smitap_progress progress;
    int64_t value;
    OK(smitap_sampler_start_with_history(open_node(), &name, 1, 1000 * MS, 10000000ull * MS, &sampler));
    for (int i = 0; i < 4100; i++) OK(smitap_sampler_sample(sampler));
    OK(smitap_sampler_progress(sampler, &progress));
    CHECK(progress.oldest == 1 && progress.latest > 4100);
    CHECK(smitap_sampler_frame(sampler, 1, &value, NULL, 1, NULL) <= SMITAP_PARTIAL);
}

static void waits(void) {
    const char *name = "power";
    smitap_sampler *daily, *quick;
    smitap_progress before, after;
    smitap *node = open_node();
    OK(smitap_sampler_start(node, &name, 1, 86400000ull * MS, &daily));
    OK(smitap_sampler_wait(daily, 1, 0));
    FAILS(smitap_sampler_wait(daily, 2, MS), SMITAP_ERROR_NOT_YET, "yet");
    FAILS(smitap_sampler_wait(daily, SMITAP_LATEST, 0), SMITAP_ERROR_NOT_YET, "yet");
    FAILS(smitap_sampler_wait(NULL, 1, 0), SMITAP_ERROR_NULL, "sampler");
    FAILS(smitap_sampler_sample(NULL), SMITAP_ERROR_NULL, "sampler");

    OK(smitap_sampler_start(node, &name, 1, 20 * MS, &quick));
    OK(smitap_sampler_progress(quick, &before));
    OK(smitap_sampler_wait(quick, SMITAP_LATEST, UINT64_MAX));
    OK(smitap_sampler_progress(quick, &after));
    CHECK(after.latest > before.latest);
}

static void region_list(void) {
    smitap *node = open_node();
    smitap_region_list *list;
    const smitap_region_info *first, *second;
    smitap_region_total total;
    size_t count;
    uint32_t id;
    OK(smitap_region_list_create(node, NULL, &list));
    OK(smitap_region_list_count(list, &count));
    CHECK(count == 0);

    OK(smitap_region_begin(node, "whole"));
    OK(smitap_region_id(node, "step", &id));
    for (int call = 0; call < 3; call++) {
        OK(smitap_region_begin_id(node, id));
        OK(smitap_region_work(node, id, 2));
        usleep(10000);
        OK(smitap_region_end_id(node, id));
    }
    OK(smitap_region_list_create(node, NULL, &list));
    OK(smitap_region_list_count(list, &count));
    OK(smitap_region_list_get(list, 0, &first));
    OK(smitap_region_list_get(list, 1, &second));
    if (strcmp(first->name, "step") == 0) {
        second = first;
        OK(smitap_region_list_get(list, 1, &first));
    }
    CHECK(count == 2 && strcmp(first->name, "whole") == 0 && first->unfinished && isnan(first->work));
    CHECK(strcmp(second->name, "step") == 0 && !second->unfinished && second->work == 6 && second->total.calls == 3);
    FAILS(smitap_region_list_get(list, 2, &first), SMITAP_ERROR_COUNT, "index");

    OK(smitap_regions_finish(node));
    FAILS(smitap_region_list_create(node, "never", &list), SMITAP_ERROR_NO_REGION, "never");
    CHECK(list == NULL);
    OK(smitap_region_read(node, "step", &total));
    OK(smitap_region_list_create(node, "step", &list));
    smitap_close(node);
    OK(smitap_region_list_get(list, 0, &second));
    CHECK(second->total.energy_j == total.energy_j && total.energy_j > 0 && strcmp(second->name, "step") == 0);
    smitap_region_list_destroy(list);
    smitap_region_list_destroy(NULL);
}

int main(int argc, char **argv) {
    const scenario all[] = {
        {"job_gpus", job_gpus}, {"first_gpu", first_gpu}, {"units", units},
        {"long_history", long_history}, {"waits", waits}, {"region_list", region_list},
    };
    return run_scenario(argc, argv, all, LENGTH(all));
}
