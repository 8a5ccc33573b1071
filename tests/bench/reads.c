/* Times each way to read the standard set, in one process and in turns. It prints "name nanoseconds".
 *
 *   reads steady [library]   one read, by the floor and smitap's paths, and by AMD SMI's too
 *   reads first WAY          from nothing to the first read: floor, amdsmi or smitap
 *   reads memory             the bytes that an open node and its sampler at 1 kHz make resident, their code included
 */
#include <amd_smi/amdsmi.h>
#include <dlfcn.h>

#include "smitap.h"
#include "standard.h"

/* Loaded at run time, as PAPI and smitap load it, so that loading counts in the time to the first read. */
#define CALLS(X) \
    X(init) X(get_socket_handles) X(get_processor_handles) X(get_power_info) X(get_energy_count) \
    X(get_gpu_activity) X(get_temp_metric) X(get_clock_info) X(get_gpu_memory_usage) X(get_gpu_metrics_info)
#define DECLARE(name) __typeof__(amdsmi_##name) *name;
#define LOOK_UP(name) REQUIRE((*(void **)&library.name = dlsym(handle, "amdsmi_" #name)));
static struct { CALLS(DECLARE) } library;
static amdsmi_processor_handle processors[MAX_GPUS];

static void open_library(void) {
    void *handle = dlopen("libamd_smi.so", RTLD_NOW);
    amdsmi_socket_handle sockets[MAX_GPUS];
    uint32_t count = MAX_GPUS;
    REQUIRE(handle);
    CALLS(LOOK_UP)
    REQUIRE(!library.init(AMDSMI_INIT_AMD_GPUS) && !library.get_socket_handles(&count, sockets) && count == gpus);
    for (size_t n = 0; n < gpus; n++) {
        uint32_t one = 1;
        REQUIRE(!library.get_processor_handles(sockets[n], &one, &processors[n]));
    }
}

static void read_library_per_event(void) {
    for (size_t n = 0; n < gpus; n++) {
        amdsmi_processor_handle gpu = processors[n];
        amdsmi_power_info_t power;
        amdsmi_engine_usage_t usage;
        amdsmi_clk_info_t clock;
        uint64_t number, stamp;
        int64_t degrees;
        float resolution;
        REQUIRE(!library.get_power_info(gpu, &power) && !library.get_energy_count(gpu, &number, &resolution, &stamp));
        REQUIRE(!library.get_gpu_activity(gpu, &usage) && !library.get_gpu_activity(gpu, &usage));
        REQUIRE(!library.get_temp_metric(gpu, AMDSMI_TEMPERATURE_TYPE_JUNCTION, AMDSMI_TEMP_CURRENT, &degrees));
        REQUIRE(!library.get_temp_metric(gpu, AMDSMI_TEMPERATURE_TYPE_VRAM, AMDSMI_TEMP_CURRENT, &degrees));
        REQUIRE(!library.get_clock_info(gpu, AMDSMI_CLK_TYPE_SYS, &clock));
        REQUIRE(!library.get_gpu_memory_usage(gpu, AMDSMI_MEM_TYPE_VRAM, &number));
    }
}

static void read_library_at_its_best(void) {
    for (size_t n = 0; n < gpus; n++) {
        amdsmi_gpu_metrics_t table;
        uint64_t used;
        REQUIRE(!library.get_gpu_metrics_info(processors[n], &table));
        REQUIRE(!library.get_gpu_memory_usage(processors[n], AMDSMI_MEM_TYPE_VRAM, &used));
    }
}

static int64_t values[MAX_GPUS * PER_GPU];
static uint8_t statuses[MAX_GPUS * PER_GPU];
static smitap *opened;
static smitap_set *direct, *through_library;
static smitap_sampler *sampler;

static smitap_set *open_set(const char *source) {
    smitap_set *set;
    setenv("SMITAP_SOURCE", source, 1);
    REQUIRE(smitap_open(NULL, &opened) == SMITAP_OK);
    REQUIRE(smitap_set_create(opened, names, gpus * PER_GPU, &set) == SMITAP_OK && smitap_set_start(set) == SMITAP_OK);
    return set;
}

static void read_direct(void) { REQUIRE(smitap_set_read(direct, values, statuses, gpus * PER_GPU) == SMITAP_OK); }

static void read_through_library(void) {
    REQUIRE(smitap_set_read(through_library, values, statuses, gpus * PER_GPU) == SMITAP_OK);
}

static void read_sampled(void) {
    uint64_t time_ns;
    REQUIRE(smitap_sampler_latest(sampler, values, statuses, gpus * PER_GPU, &time_ns) == SMITAP_OK);
}

static void steady(int with_library) {
    static struct way ways[] = {
        {.name = "floor", .read = read_floor},
        {.name = "direct", .read = read_direct},
        {.name = "sampled", .read = read_sampled},
        {.name = "per_event", .read = read_library_per_event},
        {.name = "best", .read = read_library_at_its_best},
        {.name = "through_library", .read = read_through_library},
    };
    open_floor();
    direct = open_set("auto");
    REQUIRE(smitap_sampler_start(opened, names, gpus * PER_GPU, 1000000, &sampler) == SMITAP_OK);
    if (with_library) {
        open_library();
        through_library = open_set("amdsmi");
    }
    compare(ways, with_library ? 6 : 3);
    smitap_sampler_stop(sampler);
}

static void first(const char *way) {
    double start = now();
    if (!strcmp(way, "floor")) {
        open_floor();
        read_floor();
    } else if (!strcmp(way, "amdsmi")) {
        open_library();
        read_library_at_its_best();
    } else {
        direct = open_set("auto");
        read_direct();
    }
    printf("%s %f\n", way, now() - start);
}

static long resident_bytes(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fscanf(file, "%*d %ld", &pages) == 1 && !fclose(file));
    return pages * sysconf(_SC_PAGESIZE);
}

static void memory(void) {
    long before = resident_bytes();
    REQUIRE(smitap_open(NULL, &opened) == SMITAP_OK);
    REQUIRE(smitap_sampler_start(opened, names, gpus * PER_GPU, 1000000, &sampler) == SMITAP_OK);
    sleep(2);
    read_sampled();
    printf("memory %ld\n", resident_bytes() - before);
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1);
    find_standard_set("");
    if (!strcmp(argv[1], "steady"))
        steady(argc > 2);
    else if (!strcmp(argv[1], "memory"))
        memory();
    else
        first(argv[argc - 1]);
    return 0;
}
