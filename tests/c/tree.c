/* The call tree, the shares of overlapping calls and bench, on a simulated GPU. The argument names the scenario. */
#include "check.h"

#include <math.h>
#include <time.h>

static smitap *node;

static double now_s(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void pause_ms(long ms) { nanosleep(&(struct timespec){0, ms * 1000000}, NULL); }

/* `halo` lies under two parents, and then 32 requests overlap. */
static void phases(void) {
    const char *outer[] = {"setup", "solve"};
    for (int phase = 0; phase < 2; phase++) {
        OK(smitap_region_push(node, outer[phase]));
        for (int n = 0; n <= 2 * phase; n++) {
            OK(smitap_region_begin(node, "halo 1"));
            pause_ms(20);
            OK(smitap_region_end(node, "halo 1"));
        }
        OK(smitap_region_pop(node));
    }
    uint32_t id;
    smitap_call calls[32];
    OK(smitap_region_id(node, "request", &id));
    for (int n = 0; n < 32; n++) OK(smitap_call_begin(node, id, &calls[n]));
    for (int n = 0; n < 32; n++) {
        pause_ms(5);
        OK(smitap_call_work(node, &calls[n], n));
        OK(smitap_call_end(node, &calls[n]));
    }
    OK(smitap_regions_finish(node));

    double sum = 0, share, last = 0;
    for (int n = 0; n < 32; n++) {
        OK(smitap_call_share(node, &calls[n], &share));
        CHECK(share > last);
        sum += last = share;
    }
    smitap_tree *tree;
    size_t count, halos = 0;
    OK(smitap_tree_create(node, &tree));
    OK(smitap_tree_count(tree, &count));
    CHECK(count == 5);
    for (size_t n = 0; n < count; n++) {
        const smitap_path *path, *parent;
        OK(smitap_tree_get(tree, n, &path));
        CHECK(path->share_low_j <= path->share_j && path->share_j <= path->share_high_j);
        if (!strcmp(path->name, "request")) CHECK(path->calls == 32 && fabs(sum / path->share_j - 1) < 1e-6);
        if (path->parent < 0) continue;
        OK(smitap_tree_get(tree, path->parent, &parent));
        CHECK(path->depth == 1 && path->calls == (strcmp(parent->name, "setup") ? 3 : 1));
        halos++;
    }
    CHECK(halos == 2);
    smitap_tree_destroy(tree);
}

/* Two phases that each make calls faster than any recorder can list them. */
static void flood(void) {
    uint32_t step, halo;
    OK(smitap_region_id(node, "step", &step));
    OK(smitap_region_id(node, "halo", &halo));
    for (int phase = 1; phase <= 2; phase++) {
        OK(smitap_region_push(node, phase == 1 ? "setup" : "solve"));
        for (int n = 0; n < phase * 100000; n++) {
            OK(smitap_region_begin_id(node, step) || smitap_region_begin_id(node, halo));
            OK(smitap_region_end_id(node, halo) || smitap_region_end_id(node, step));
        }
        OK(smitap_region_pop(node));
    }
}

static void names(void) {
    char name[32];
    for (int n = 0; n < 3000; n++) {
        snprintf(name, sizeof name, "kernel%d", n);
        OK(smitap_region_push(node, name));
        if (n == 1234) pause_ms(300);
        OK(smitap_region_pop(node));
    }
}

/* A launch returns at once, and gives the GPU 50 microseconds of work at 700 W. */
static double busy_until_s;
static int waits;

static void launch(void *unused) {
    (void)unused;
    if (busy_until_s == 0) {
        OK(smitap_simulate_load(node, 0, 700));
        busy_until_s = now_s();
    }
    busy_until_s += 50e-6;
}

static void wait_for_gpu(void *unused) {
    (void)unused;
    while (now_s() < busy_until_s) pause_ms(busy_until_s - now_s() > 0.002);
    OK(smitap_simulate_load(node, 0, 150));
    busy_until_s = 0;
    waits++;
}

/* It prints the joules and the seconds of one launch, the joules' bounds, the waits, and how long it took. */
static void bench(void) {
    smitap_bench_result result;
    CHECK(smitap_bench(node, NULL, NULL, NULL, 0, -1, &result) == SMITAP_ERROR_NULL);
    CHECK(smitap_bench(node, launch, NULL, NULL, NAN, -1, &result) == SMITAP_ERROR_RANGE);
    double start_s = now_s();
    OK(smitap_bench(node, launch, wait_for_gpu, NULL, 0, -1, &result));
    printf("%g %g %g %g %d %g\n", result.energy_j, result.elapsed_s, result.energy_low_j, result.energy_high_j, waits,
           now_s() - start_s);
}

int main(int argc, char **argv) {
    static const scenario scenarios[] = {{"phases", phases}, {"flood", flood}, {"names", names}, {"bench", bench}};
    node = open_node();
    int status = run_scenario(argc, argv, scenarios, LENGTH(scenarios));
    smitap_close(node);
    return status;
}
