/* What smitap takes from the process that it lives in. */
#include "standard.h"

#include <pthread.h>
#include <smitap.h>

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

/* Prints the time from the open to the first read of the standard set. */
static void first_read(int has_thread) {
    static int64_t values[MAX_GPUS * PER_GPU];
    pthread_t thread;
    smitap *node;
    smitap_set *set;
    find_standard_set("");
    REQUIRE(!has_thread || !pthread_create(&thread, NULL, idle, NULL));
    double start = now();
    REQUIRE(!smitap_open(NULL, &node) && !smitap_set_create(node, names, gpus * PER_GPU, &set) && !smitap_set_start(set));
    REQUIRE(smitap_set_read(set, values, NULL, gpus * PER_GPU) <= SMITAP_PARTIAL);
    printf("%f\n", now() - start);
}

/* The bytes of a process's mappings whose lines have this text. */
static size_t mapped(pid_t process, const char *text) {
    char line[512];
    size_t from, to, bytes = 0;
    snprintf(line, sizeof line, "/proc/%d/maps", process);
    FILE *maps = fopen(line, "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, text) && sscanf(line, "%zx-%zx", &from, &to) == 2) bytes += to - from;
    fclose(maps);
    return bytes;
}

/* Under a recorder, prints what a call of a region adds: to this process, to its shared memory, and to the recorder's. */
static void address_space(void) {
    smitap *node;
    smitap_region_total total;
    size_t own = mapped(getpid(), ""), recorders = mapped(getppid(), "memfd:smitap");
    REQUIRE(!smitap_open(NULL, &node) && !smitap_region_begin(node, "step") && !smitap_region_read(node, "step", &total));
    usleep(200000);
    printf("%zu %zu %zu\n", mapped(getpid(), "") - own, mapped(getpid(), "memfd:smitap"),
           mapped(getppid(), "memfd:smitap") - recorders);
}

int main(int argc, char **argv) {
    (void)open_floor, (void)read_floor, (void)compare;
    REQUIRE(argc == 2);
    if (strcmp(argv[1], "address_space") == 0) address_space();
    else first_read(strcmp(argv[1], "second_thread") == 0);
    return 0;
}
