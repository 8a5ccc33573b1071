/* Regions from C, on one simulated MI250X package that draws 410 W, give or take a tenth. */
#include "check.h"

#include <pthread.h>
#include <sys/wait.h>

static smitap *node;

static void work_for(const char *name, useconds_t microseconds) {
    OK(smitap_region_begin(node, name));
    usleep(microseconds);
    OK(smitap_region_end(node, name));
}

static void work(const char *name) {
    work_for(name, 100000);
}

static void totals(void) {
    smitap_region_total total;
    node = open_node();
    OK(smitap_regions_start(node, "1", 0, SMITAP_REGIONS_EXACT, NULL));
    /* On a busy machine, samples come too late for a shorter call, which then is rightly below resolution. */
    work_for("solve", 1050000);
    work_for("solve", 1050000);
    OK(smitap_region_read(node, "solve", &total));
    double watts = total.energy_j / total.elapsed_s;
    CHECK(total.calls == 2 && total.elapsed_s >= 2.1 && watts > 300 && watts < 520);
    CHECK(total.doubts == SMITAP_DOUBT_SHARED && strcmp(total.quality, "shared") == 0);
    smitap_close(node);
}

static void bad_input(void) {
    smitap_region_total total;
    node = open_node();
    FAILS(smitap_region_end(node, "x"), SMITAP_ERROR_NO_REGION, "is open");
    FAILS(smitap_region_read(node, "x", &total), SMITAP_ERROR_NO_REGION, "never begun");
    OK(smitap_regions_finish(node));
    FAILS(smitap_regions_start(node, "7", 0, 0, NULL), SMITAP_ERROR_OPTION, "no GPU 7");
    FAILS(smitap_regions_start(node, NULL, 1, 0, NULL), SMITAP_ERROR_OPTION, "period");
    FAILS(smitap_regions_start(node, NULL, 0, 2, NULL), SMITAP_ERROR_OPTION, "flags");
    FAILS(smitap_regions_start(node, NULL, 0, 0, "no/folder"), SMITAP_ERROR_SYSTEM, "no/folder");
    OK(smitap_regions_start(node, NULL, 0, 0, "/dev/full"));
    FAILS(smitap_regions_start(node, NULL, 0, 0, NULL), SMITAP_ERROR_RUNNING, "already");
    FAILS(smitap_region_begin(NULL, "x"), SMITAP_ERROR_NULL, "node");
    FAILS(smitap_region_begin(node, NULL), SMITAP_ERROR_NULL, "name");
    FAILS(smitap_region_begin(node, ""), SMITAP_ERROR_MALFORMED_NAME, "1024");
    FAILS(smitap_region_begin(node, "\xff"), SMITAP_ERROR_MALFORMED_NAME, "UTF-8");
    OK(smitap_region_begin(node, "x"));
    OK(smitap_region_end(node, "x"));
    FAILS(smitap_region_end(node, "x"), SMITAP_ERROR_NO_REGION, "is open");
    FAILS(smitap_region_read(node, "x", NULL), SMITAP_ERROR_NULL, "total");
    FAILS(smitap_regions_finish(node), SMITAP_ERROR_SYSTEM, "No space");
    FAILS(smitap_region_end(node, ""), SMITAP_ERROR_NO_REGION, "is open");
    FAILS(smitap_regions_finish(node), SMITAP_ERROR_SYSTEM, "No space");
    FAILS(smitap_region_begin(node, "x"), SMITAP_ERROR_NOT_RUNNING, "finished");
    OK(smitap_region_read(node, "x", &total));
    CHECK(total.calls == 1);
    smitap_close(node);
}

static void *spin(void *unused) {
    while (smitap_region_begin(node, "spin") == SMITAP_OK && smitap_region_end(node, "spin") == SMITAP_OK)
        usleep(1);
    return unused;
}

/* Children leave in every way while a thread is in and out of regions, and the parent exits without closing. */
static void fork_and_exit(void) {
    pthread_t thread;
    node = open_node();
    work("before");
    CHECK(pthread_create(&thread, NULL, spin, NULL) == 0);
    for (int round = 0; round < 20; round++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            OK(smitap_region_begin(node, "child") || smitap_region_end(node, "child"));
            if (round % 2)
                smitap_close(node);
            exit(0);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    work("after");
}

/* Each opening adds to the trace, and so does a change of options. */
static void reopen(void) {
    node = open_node();
    work("first");
    smitap_close(node);
    node = open_node();
    OK(smitap_regions_start(node, NULL, 1000000, 0, NULL));
    work("second");
    smitap_close(node);
}

/* The trace of SMITAP_OUTPUT covers the time after starts that are refused, each for another reason. */
static void refused_start(void) {
    node = open_node();
    FAILS(smitap_regions_start(node, "7", 0, 0, NULL), SMITAP_ERROR_OPTION, "no GPU 7");
    FAILS(smitap_regions_start(node, NULL, 1, 0, NULL), SMITAP_ERROR_OPTION, "period");
    FAILS(smitap_regions_start(node, NULL, 0, 0, "no/folder"), SMITAP_ERROR_SYSTEM, "no/folder");
    FAILS(smitap_regions_start(node, NULL, 0, 0, "%z"), SMITAP_ERROR_OPTION, "%");
    OK(smitap_region_begin(node, "late"));
    usleep(300000);
    smitap_close(node);
}

/* The process ends without its exit handlers, so only the close can have completed the trace. */
static void close_beside_a_set(void) {
    const char *name = "power";
    int64_t value;
    smitap_sampler *sampler;
    node = open_node();
    smitap_set *set = running_set(node, &name, 1);
    OK(smitap_sampler_start(node, &name, 1, 1000000, &sampler));
    OK(smitap_region_begin(node, "open"));
    usleep(300000);
    smitap_close(node);
    OK(smitap_set_read(set, &value, NULL, 1));
    _exit(0);
}

/* SMITAP_OUTPUT names a file that cannot be written. That concerns regions alone. */
static void unwritable_output(void) {
    const char *name = "power";
    int64_t value;
    node = open_node();
    smitap_set *set = running_set(node, &name, 1);
    FAILS(smitap_region_begin(node, "step"), SMITAP_ERROR_SYSTEM, "no/folder");
    OK(smitap_set_read(set, &value, NULL, 1));
}

/* Another copy of smitap, such as PAPI's, opens first and only reads. The trace belongs to the one with regions. */
static void reader_first(void) {
    const char *name = "power";
    running_set(open_node(), &name, 1);
    CHECK(access("run", F_OK) != 0);
    node = open_node();
    work("own");
}

static void latest_frame(void) {
    const char *name = "power";
    int64_t value;
    uint64_t newest_ns, frame_ns;
    smitap_sampler *sampler;
    OK(smitap_sampler_start(open_node(), &name, 1, 1000000, &sampler));
    usleep(20000);
    CHECK(smitap_sampler_latest(sampler, &value, NULL, 1, &newest_ns) <= SMITAP_PARTIAL);
    CHECK(smitap_sampler_frame(sampler, SMITAP_LATEST, &value, NULL, 1, &frame_ns) <= SMITAP_PARTIAL);
    CHECK(frame_ns >= newest_ns);
}

int main(int argc, char **argv) {
    static const scenario scenarios[] = {
        {"totals", totals}, {"bad_input", bad_input}, {"fork_and_exit", fork_and_exit},
        {"reopen", reopen}, {"refused_start", refused_start},
        {"close_beside_a_set", close_beside_a_set}, {"latest_frame", latest_frame},
        {"unwritable_output", unwritable_output}, {"reader_first", reader_first},
    };
    return run_scenario(argc, argv, scenarios, LENGTH(scenarios));
}
