/* Handles across threads and forks, and the order in which they are freed. The node's GPU 0 is held at 432 W. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "check.h"

static const char *const POWER = "power:device=0";

static smitap *node;
static smitap_set *set;
static smitap_sampler *sampler;
static smitap_event *event;
static smitap_region_list *regions;

static void make_all(void) {
    node = open_node();
    set = running_set(node, &POWER, 1);
    OK(smitap_sampler_start(node, &POWER, 1, 1000000000, &sampler));
    OK(smitap_set_event(set, 0, &event));
    OK(smitap_region_begin(node, "step"));
    OK(smitap_region_list_create(node, NULL, &regions));
}

static void use_what_is_left(void) {
    int64_t value;
    const smitap_region_info *region;
    if (node) OK(smitap_region_begin(node, "step"));
    if (set) CHECK(smitap_set_read(set, &value, NULL, 1) == SMITAP_OK && value == 432000000);
    if (sampler) OK(smitap_sampler_sample(sampler));
    if (event) CHECK(strcmp(event->full_name, POWER) == 0);
    if (regions) CHECK(smitap_region_list_get(regions, 0, &region) == SMITAP_OK && strcmp(region->name, "step") == 0);
}

static void free_one(int which) {
    if (which == 0) smitap_close(node), node = NULL;
    if (which == 1) smitap_set_destroy(set), set = NULL;
    if (which == 2) smitap_sampler_stop(sampler), sampler = NULL;
    if (which == 3) smitap_event_free(event), event = NULL;
    if (which == 4) smitap_region_list_destroy(regions), regions = NULL;
}

/* Each handle is the first to go, and the last, with the others in both directions. */
static void any_order(void) {
    for (int round = 0; round < 10; round++) {
        make_all();
        for (int i = 0; i < 5; i++) {
            free_one((round + (round < 5 ? i : 5 - i)) % 5);
            use_what_is_left();
        }
    }
}

static void *call(void *function) {
    (*(void (**)(void))function)();
    return NULL;
}

static void on_another_thread(void (*function)(void)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, call, &function) == 0 && pthread_join(thread, NULL) == 0);
}

static void fail_otherwise(void) {
    CHECK(smitap_last_error()[0] == 0);
    FAILS(smitap_set_start(NULL), SMITAP_ERROR_NULL, "set");
}

static void free_all(void) {
    for (int which = 0; which < 5; which++) free_one(which);
}

/* The thread that made the handles has ended by the time that they are used. */
static void any_thread(void) {
    smitap_event *none;
    on_another_thread(make_all);
    on_another_thread(use_what_is_left);
    FAILS(smitap_event_find(node, "powr", &none), SMITAP_ERROR_UNKNOWN_EVENT, "powr");
    on_another_thread(fail_otherwise);
    CHECK(strstr(smitap_last_error(), "powr"));
    on_another_thread(free_all);
}

static void in_child(void (*job)(void)) {
    int status;
    if (fork() == 0) {
        alarm(120);
        job();
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

static uint32_t step;

static void use_inherited(void) {
    int64_t value;
    uint64_t time_ns;
    smitap_progress progress;
    smitap_region_total total;
    CHECK(smitap_set_read(set, &value, NULL, 1) == SMITAP_OK && value == 432000000);
    CHECK(smitap_sampler_frame(sampler, 1, &value, NULL, 1, NULL) == SMITAP_ERROR_FORKED);
    CHECK(smitap_sampler_times(sampler, 1, &time_ns, 1) == SMITAP_ERROR_FORKED);
    CHECK(smitap_sampler_progress(sampler, &progress) == SMITAP_ERROR_FORKED);
    FAILS(smitap_sampler_wait(sampler, 99, UINT64_MAX), SMITAP_ERROR_FORKED, "fork");
    FAILS(smitap_sampler_sample(sampler), SMITAP_ERROR_FORKED, "fork");
    /* The parent's call is not open here. */
    CHECK(smitap_region_end(node, "step") == SMITAP_ERROR_NO_REGION);
    OK(smitap_region_begin(node, "child"));
    OK(smitap_region_begin_id(node, step));
    OK(smitap_region_end(node, "step"));
    CHECK(smitap_region_read(node, "step", &total) <= SMITAP_PARTIAL && total.calls == 1);
    free_all();
}

/* What the child frees goes on working in the parent. */
static void forked(void) {
    make_all();
    OK(smitap_region_id(node, "step", &step));
    in_child(use_inherited);
    OK(smitap_region_end_id(node, step));
    use_what_is_left();
}

static const char *const OF_THE_LIBRARY = "uuid_length";

static void read_without_the_library(void) {
    int64_t value;
    uint8_t status;
    CHECK(smitap_set_read(running_set(node, &OF_THE_LIBRARY, 1), &value, &status, 1) == SMITAP_PARTIAL);
    CHECK(status == SMITAP_STATUS_LOST && smitap_set_read(set, &value, NULL, 1) == SMITAP_OK && value == 432000000);
}

static void forked_with_the_library(void) {
    int64_t value;
    make_all();
    OK(smitap_set_read(running_set(node, &OF_THE_LIBRARY, 1), &value, NULL, 1));
    in_child(read_without_the_library);
}

static bool is_open(int number) { return fcntl(number, F_GETFD) >= 0; }

static void first_descriptor(void) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    const rlim_t limits[] = {1000, 8000}, firsts[] = {750, 4096};
    for (size_t i = 0; i < LENGTH(limits) && limits[i] <= limit.rlim_max; i++) {
        limit.rlim_cur = limits[i];
        CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
        int status, number = 3;
        if (fork() == 0) {
            closefrom(number);
            running_set(open_node(), &POWER, 1);
            while (number < 8000 && !is_open(number)) number++;
            CHECK(number == (int)firsts[i]);
            _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
}

int main(int argc, char **argv) {
    const scenario all[] = {
        {"any_order", any_order},
        {"any_thread", any_thread},
        {"first_descriptor", first_descriptor},
        {"forked", forked},
        {"forked_with_the_library", forked_with_the_library},
    };
    return run_scenario(argc, argv, all, LENGTH(all));
}
