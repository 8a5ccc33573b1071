/* The library in a process that closes descriptors which it did not open, and then uses their numbers.
 * The node has 2 GPUs, and the gfx_activity of GPU N is held at 10 + N. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include "check.h"

enum { EVENTS = 4, NUMBERS = 8192 };

static const char *const NAMES[EVENTS] = {"mem_usage_VRAM:device=0", "mem_usage_VRAM:device=1",
                                          "gfx_activity:device=0", "gfx_activity:device=1"};
static int64_t truth[EVENTS];

static bool is_open(int number) { return fcntl(number, F_GETFD) >= 0; }

static smitap *open_and_learn(void) {
    smitap *node = open_node();
    smitap_set *set = running_set(node, NAMES, EVENTS);
    OK(smitap_set_read(set, truth, NULL, EVENTS));
    CHECK(truth[0] > 0 && truth[2] == 10 && truth[3] == 11);
    smitap_set_destroy(set);
    return node;
}

static void reads_truth(smitap_set *set, int first, int count) {
    int64_t values[EVENTS];
    OK(smitap_set_read(set, values, NULL, count));
    CHECK(memcmp(values, truth + first, count * sizeof *values) == 0);
}

/* A file that holds another number, as long as that of GPU 0's memory in use. */
static int look_alike(void) {
    FILE *file = tmpfile();
    CHECK(file && fprintf(file, "%lld\n", (long long)truth[0] + 1) > 0 && fflush(file) == 0);
    return fileno(file);
}

/* Makes every descriptor from 3 on one of the host's, and notes which those are. */
static void replace_all(bool *hosts) {
    int file = look_alike();
    for (int number = 3; number < NUMBERS; number++) {
        hosts[number] = is_open(number);
        if (hosts[number]) CHECK(dup2(file, number) == number);
    }
}

static void closed(void) {
    smitap *node = open_and_learn();
    smitap_set *first = running_set(node, NAMES, 1), *all = running_set(node, NAMES, EVENTS);
    closefrom(3);
    int own = look_alike();
    /* A new set must not get a number that an earlier one still reads. */
    smitap_set *later = running_set(node, NAMES + 1, 1);
    reads_truth(first, 0, 1);
    reads_truth(all, 0, EVENTS);
    reads_truth(later, 1, 1);
    smitap_set_destroy(first), smitap_set_destroy(all), smitap_set_destroy(later);
    CHECK(is_open(own));
}

/* With and without a table in the set, and before and after its first read. */
static void replaced(void) {
    static bool hosts[NUMBERS];
    smitap *node = open_and_learn();
    for (int round = 0; round < 4; round++) {
        int count = round % 2 ? EVENTS : 1;
        smitap_set *set = running_set(node, NAMES, count), *unread = running_set(node, NAMES, count);
        if (round / 2) reads_truth(set, 0, count);
        replace_all(hosts);
        reads_truth(set, 0, count);
        smitap_set_destroy(set), smitap_set_destroy(unread);
        for (int number = 3; number < NUMBERS; number++) CHECK(is_open(number) == hosts[number]);
        closefrom(3);
    }
}

static void sampled(void) {
    int64_t values[EVENTS];
    smitap_sampler *sampler;
    smitap_progress progress;
    OK(smitap_sampler_start(open_and_learn(), NAMES, EVENTS, 1000000, &sampler));
    /* From a number above the file that the sampler may be opening at this moment. */
    closefrom(16);
    OK(smitap_sampler_progress(sampler, &progress));
    while (smitap_sampler_frame(sampler, progress.latest + 2, values, NULL, EVENTS, NULL) != SMITAP_OK) {
        usleep(1000);
        if (smitap_sampler_frame(sampler, progress.latest + 2, values, NULL, EVENTS, NULL) == SMITAP_PARTIAL)
            progress.latest++;
    }
    CHECK(memcmp(values, truth, sizeof truth) == 0);
    smitap_sampler_stop(sampler);
}

static void low_numbers_stay_free(void) {
    closefrom(3);
    close(0), close(1);
    smitap_set *set = running_set(open_and_learn(), NAMES, EVENTS);
    reads_truth(set, 0, EVENTS);
    for (int number = 0; number < 256; number++) CHECK(is_open(number) == (number == 2));
}

static void low_limit(void) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}) == 0);
    smitap *node = open_and_learn();
    for (int sets = 0; sets < 5; sets++) reads_truth(running_set(node, NAMES, EVENTS), 0, EVENTS);
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

static int table_size(void) {
    char line[256];
    int size = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "FDSize: %d", &size);
    fclose(status);
    return size;
}

/* Growing a table that threads share takes milliseconds, so smitap's numbers stay within it while it has room. The
 * host may then pick one of them for a file of its own, as bash does with 63. */
static void second_thread(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, idle, NULL) == 0);
    int size = table_size();
    smitap *node = open_and_learn();
    const char *table_first[] = {NAMES[2], NAMES[0]};
    smitap_set *set = running_set(node, table_first, 2);
    CHECK(table_size() == size);
    for (int number = size - 1, own = look_alike(); is_open(number); number--) {
        int64_t values[2];
        CHECK(dup2(own, number) == number);
        OK(smitap_set_read(set, values, NULL, 2));
        CHECK(values[0] == truth[2] && values[1] == truth[0]);
        if (number == size - 8) break;
    }
    for (int sets = 0; sets < size; sets++) reads_truth(running_set(node, NAMES, EVENTS), 0, EVENTS);
    CHECK(dup(1) < 16);
}

int main(int argc, char **argv) {
    const scenario all[] = {
        {"closed", closed},
        {"replaced", replaced},
        {"sampled", sampled},
        {"low_numbers_stay_free", low_numbers_stay_free},
        {"second_thread", second_thread},
        {"low_limit", low_limit},
    };
    return run_scenario(argc, argv, all, LENGTH(all));
}
