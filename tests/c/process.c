/* The library as a guest in a process that forks, exits, takes signals and has threads of its own.
 * The node has 8 GPUs, and the gfx_activity of GPU N is held at 10 + N. */
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "check.h"

enum { GPUS = 8, PERIOD_NS = 100000 };

static const char *const BUSY[GPUS] = {
    "gfx_activity:device=0", "gfx_activity:device=1", "gfx_activity:device=2", "gfx_activity:device=3",
    "gfx_activity:device=4", "gfx_activity:device=5", "gfx_activity:device=6", "gfx_activity:device=7",
};

static smitap *node;
static smitap_set *set;
static smitap_sampler *sampler;
static atomic_bool done;

/* Each value is true or, where `may_miss` allows it, marked as missing. */
static void check_values(const int64_t *values, bool may_miss) {
    for (int gpu = 0; gpu < GPUS; gpu++) {
        CHECK(values[gpu] == 10 + gpu || (may_miss && values[gpu] == SMITAP_NO_VALUE));
    }
}

static void read_set(void) {
    int64_t values[GPUS];
    OK(smitap_set_read(set, values, NULL, GPUS));
    check_values(values, false);
}

static void open_all(void) {
    int64_t values[GPUS];
    node = open_node();
    OK(smitap_set_create_exclusive(node, BUSY, GPUS, &set));
    OK(smitap_set_start(set));
    read_set();
    OK(smitap_sampler_start(node, BUSY, GPUS, PERIOD_NS, &sampler));
    /* On a crowded machine a read can look stuck, and its values are then busy. */
    while (smitap_sampler_latest(sampler, values, NULL, GPUS, NULL) == SMITAP_PARTIAL) usleep(1000);
    check_values(values, false);
}

static void close_all(void) {
    smitap_close(node);
    smitap_sampler_stop(sampler);
    smitap_set_destroy(set);
}

static void in_child(void (*job)(void)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(120);
        job();
        exit(0);
    }
}

static void await_children(void) {
    for (int status; wait(&status) > 0;) {
        if (status != 0) fprintf(stderr, "a child ended with the wait status %#x\n", status);
        CHECK(status == 0);
    }
}

static pthread_t on_thread(void *(*job)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, job, argument) == 0);
    return thread;
}

static int go[2], ready[2], leave[2];

/* Waits until every holder of the pipe's other end has closed that. */
static void await_end(int ends[2]) {
    char byte;
    close(ends[1]);
    CHECK(read(ends[0], &byte, 1) == 0);
}

static void hold_the_node(void) {
    await_end(go);
    open_all();
    close(ready[1]);
    await_end(leave);
    read_set();
    close_all();
}

/* No process leaves before all eight run, so a lock between them would hang. */
static void start_together(void) {
    CHECK(pipe(go) == 0 && pipe(ready) == 0 && pipe(leave) == 0);
    for (int i = 0; i < 8; i++) in_child(hold_the_node);
    close(go[1]);
    await_end(ready);
    close(leave[1]);
    await_children();
}

static int entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    CHECK(folder);
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

/* The heap of every thread, after some rounds of opening and closing. */
static size_t heap_after(int rounds) {
    while (rounds-- > 0) open_all(), close_all();
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

static void open_and_close(void) {
    size_t heap = heap_after(10);
    int files = entries("/proc/self/fd"), threads = entries("/proc/self/task");
    /* malloc counts what its caches hold as in use, so allow for those: 1 KB a round would still show. */
    CHECK(heap_after(100) < heap + 100000);
    CHECK(entries("/proc/self/fd") == files);
    /* A thread that has been joined can stay listed for a moment. */
    while (entries("/proc/self/task") > threads) usleep(1000);
}

static void *keep_reading(void *unused) {
    while (!done) read_set();
    return unused;
}

static void just_exit(void) {}

static void read_inherited(void) {
    int64_t values[GPUS];
    smitap_result result = smitap_set_read(set, values, NULL, GPUS);
    CHECK(result == SMITAP_OK || result == SMITAP_PARTIAL || result == SMITAP_ERROR_IN_USE);
    if (result != SMITAP_ERROR_IN_USE) check_values(values, result == SMITAP_PARTIAL);
    CHECK(smitap_sampler_latest(sampler, values, NULL, GPUS, NULL) == SMITAP_ERROR_FORKED);
}

static void read_anew(void) {
    int64_t values[GPUS];
    smitap *own;
    smitap_result result = smitap_open(NULL, &own);
    if (result == SMITAP_ERROR_NO_LIBRARY && strstr(smitap_last_error(), "fork")) return;
    OK(result);
    result = smitap_set_read(running_set(own, BUSY, GPUS), values, NULL, GPUS);
    CHECK(result == SMITAP_OK || result == SMITAP_PARTIAL);
    check_values(values, result == SMITAP_PARTIAL);
}

static void fork_while_reading(void) {
    void (*const jobs[])(void) = {just_exit, read_inherited, read_anew, close_all};
    open_all();
    pthread_t reader = on_thread(keep_reading, NULL);
    for (int i = 0; i < 60; i++) {
        in_child(jobs[i % 4]);
        await_children();
    }
    done = true;
    pthread_join(reader, NULL);
    close_all();
}

/* Registered before the library's and AMD SMI's own handlers, so that it runs after them. */
static void linger(void) { usleep(5000); }

static void exit_sampling(void) {
    atexit(linger);
    open_all();
}

static void close_at_exit(void) {
    atexit(close_all);
    open_all();
}

static bool closes_in_destructor;

__attribute__((destructor)) static void destructor(void) {
    if (closes_in_destructor) close_all();
}

static void close_in_destructor(void) {
    closes_in_destructor = true;
    open_all();
}

static void exits(void) {
    void (*const jobs[])(void) = {exit_sampling, close_at_exit, close_in_destructor};
    for (int i = 0; i < 18; i++) {
        in_child(jobs[i % 3]);
        await_children();
    }
}

static pthread_barrier_t together;

/* Half of the threads share the node, and half open their own. */
static void *watch_one_gpu(void *name) {
    const char *const *names = name;
    long gpu = names - BUSY;
    int64_t value;
    pthread_barrier_wait(&together);
    smitap *own = gpu % 2 ? open_node() : NULL;
    smitap_set *mine = running_set(own ? own : node, names, 1);
    for (int i = 0; i < 200; i++) {
        int64_t values[GPUS];
        OK(smitap_set_read(mine, &value, NULL, 1));
        CHECK(value == 10 + gpu);
        CHECK(smitap_sampler_latest(sampler, values, NULL, GPUS, NULL) <= SMITAP_PARTIAL);
        check_values(values, true);
    }
    smitap_set_destroy(mine);
    smitap_close(own);
    return NULL;
}

static void thread_per_gpu(void) {
    pthread_t threads[GPUS];
    open_all();
    pthread_barrier_init(&together, NULL, GPUS);
    for (int gpu = 0; gpu < GPUS; gpu++) threads[gpu] = on_thread(watch_one_gpu, (void *)&BUSY[gpu]);
    for (int gpu = 0; gpu < GPUS; gpu++) pthread_join(threads[gpu], NULL);
    close_all();
}

enum { COPIES = 64 };
static atomic_int frames, changes, torn;

/* A frame holds one moving counter 64 times, so a mix of two frames has two values. */
static void on_signal(int number) {
    static int64_t last;
    int64_t values[COPIES];
    (void)number;
    smitap_result result = smitap_sampler_latest(sampler, values, NULL, COPIES, NULL);
    for (int i = 0; i < COPIES; i++) torn += result > SMITAP_PARTIAL || values[i] != values[0];
    if (result != SMITAP_OK) return;
    changes += values[0] != last;
    last = values[0];
    frames++;
}

static void read_in_a_handler(void) {
    const char *names[COPIES];
    for (int i = 0; i < COPIES; i++) names[i] = "energy:device=0";
    node = open_node();
    set = running_set(node, BUSY, GPUS);
    OK(smitap_sampler_start(node, names, COPIES, PERIOD_NS, &sampler));
    timer_t timer;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    struct itimerspec often = {{0, 200000}, {0, 200000}};
    CHECK(sigaction(SIGPROF, &action, NULL) == 0 && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &often, NULL) == 0);
    while (!torn && (frames < 2000 || changes < 10)) {
        int64_t values[COPIES];
        read_set();
        for (size_t size = 16; size < 1 << 20; size *= 2) {
            void *volatile block = malloc(size);
            free(block);
            CHECK(smitap_sampler_latest(sampler, values, NULL, COPIES, NULL) <= SMITAP_PARTIAL);
        }
    }
    CHECK(timer_delete(timer) == 0 && signal(SIGPROF, SIG_IGN) != SIG_ERR && !torn);
    close_all();
}

static void signal_masks(void) {
    /* All but SIGKILL, SIGSTOP and the two that glibc keeps for itself. */
    const unsigned long long all = ~(1ull << (SIGKILL - 1) | 1ull << (SIGSTOP - 1) | 3ull << 31);
    int others = 0;
    open_all();
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char line[300];
        unsigned long long mask = 1;
        snprintf(line, sizeof line, "/proc/self/task/%s/status", task->d_name);
        FILE *status = task->d_name[0] == '.' ? NULL : fopen(line, "r");
        if (!status) continue;
        while (fgets(line, sizeof line, status) && sscanf(line, "SigBlk: %llx", &mask) != 1) continue;
        bool ended = feof(status) || ferror(status), own = atoi(task->d_name) == getpid();
        CHECK(ended || (own ? mask == 0 : (mask & all) == all));
        others += !own && !ended;
        fclose(status);
    }
    CHECK(others > 0);
    closedir(tasks);
    close_all();
}

int main(int argc, char **argv) {
    const scenario all[] = {
        {"start_together", start_together},
        {"open_and_close", open_and_close},
        {"fork_while_reading", fork_while_reading},
        {"exits", exits},
        {"thread_per_gpu", thread_per_gpu},
        {"read_in_a_handler", read_in_a_handler},
        {"signal_masks", signal_masks},
    };
    return run_scenario(argc, argv, all, LENGTH(all));
}
