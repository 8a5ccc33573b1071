/* The standard set, its floor, and timing in turns. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            exit(1); \
        } \
    } while (0)

enum { MAX_GPUS = 128, PER_GPU = 8, ROUNDS = 151 };

static const char *const EVENTS[PER_GPU] = {
    "power_current", "energy_consumed", "gfx_activity", "umc_activity",
    "temp_current_sensor=1", "temp_current_sensor=2", "clk_sys_current", "mem_usage_VRAM",
};

static glob_t folders;
static size_t gpus;
static int descriptors[2 * MAX_GPUS];
static char name_text[MAX_GPUS * PER_GPU][48];
static const char *names[MAX_GPUS * PER_GPU];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void open_floor(void) {
    char path[256];
    for (size_t n = 0; n < 2 * gpus; n++) {
        snprintf(path, sizeof path, "%s/%s", folders.gl_pathv[n / 2], n % 2 ? "mem_info_vram_used" : "gpu_metrics");
        REQUIRE((descriptors[n] = open(path, O_RDONLY)) >= 0);
    }
}

static void read_floor(void) {
    /* At some other addresses the kernel copies more slowly, which would flatter what is held against this. */
    _Alignas(64) char page[4096];
    for (size_t n = 0; n < 2 * gpus; n++) REQUIRE(pread(descriptors[n], page, sizeof page, 0) > 0);
}

static void find_standard_set(const char *prefix) {
    REQUIRE(!glob("/sys/bus/pci/drivers/amdgpu/*:*", 0, NULL, &folders));
    REQUIRE((gpus = folders.gl_pathc) <= MAX_GPUS);
    for (size_t n = 0; n < gpus * PER_GPU; n++) {
        snprintf(name_text[n], sizeof name_text[n], "%s%s:device=%zu", prefix, EVENTS[n % PER_GPU], n / PER_GPU);
        names[n] = name_text[n];
    }
}

struct way {
    const char *name;
    void (*read)(void);
    long calls;
    double times[ROUNDS];
};

static double batch(const struct way *way) {
    double start = now();
    for (long n = 0; n < way->calls; n++) way->read();
    return now() - start;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A batch outlasts two of the sampler's frames, and the table that the library keeps for a millisecond. */
static void compare(struct way *ways, size_t count) {
    for (struct way *way = ways; way < ways + count; way++)
        for (way->calls = 4; batch(way) < 2e6; way->calls *= 2) continue;
    for (int round = 0; round < ROUNDS; round++)
        for (struct way *way = ways; way < ways + count; way++) way->times[round] = batch(way) / way->calls;
    for (struct way *way = ways; way < ways + count; way++) {
        qsort(way->times, ROUNDS, sizeof *way->times, ascending);
        printf("%s %f\n", way->name, way->times[ROUNDS / 2]);
    }
}
