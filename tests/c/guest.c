/* Regions in a program that has limits, signal handlers, pinned threads or privileges. Its two simulated MI250X
 * packages draw about 410 W each. It is linked with --wrap for the functions that it counts. */
#include "check.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

static smitap *node;
static uint32_t id;
static atomic_int unsafe_calls;

#define COUNTED(type, name, parameters, arguments) \
    type __real_##name parameters; \
    type __wrap_##name parameters { unsafe_calls++; return __real_##name arguments; }

COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(int, posix_memalign, (void **start, size_t alignment, size_t size), (start, alignment, size))
COUNTED(int, pthread_create, (pthread_t *t, const pthread_attr_t *a, void *(*run)(void *), void *with), (t, a, run, with))

static void start(void) {
    node = open_node();
    OK(smitap_region_id(node, "step", &id));
}

static void calls(int count, unsigned microseconds) {
    for (int call = 0; call < count; call++) {
        OK(smitap_region_begin_id(node, id));
        usleep(microseconds);
        OK(smitap_region_end_id(node, id));
    }
}

static void succeeds(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Counts this process's other threads, and requires each to have these CPUs unless that is null. */
static int other_threads(const cpu_set_t *expected) {
    int count = 0;
    cpu_set_t cpus;
    DIR *folder = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(folder));) {
        pid_t thread = atoi(entry->d_name);
        if (thread == 0 || thread == getpid()) continue;
        count++;
        CHECK(!expected || sched_getaffinity(thread, sizeof cpus, &cpus) != 0 || CPU_EQUAL(&cpus, expected));
    }
    closedir(folder);
    return count;
}

static void ten_calls(void) {
    start();
    calls(10, 1000);
}

static void a_call_in_the_handler(int signal) {
    (void)signal;
    errno = EDOM;
    calls(1, 0);
    CHECK(errno == EDOM);
}

/* A child, and then its own child, make their first edges in a handler. Each asks for its total only afterwards. */
static void handler_after_fork(void) {
    smitap_region_total total;
    pid_t first = getpid();
    start();
    calls(1, 0);
    signal(SIGUSR1, a_call_in_the_handler);
    for (int generation = 0; generation < 2; generation++) {
        pid_t child = fork();
        if (child) {
            succeeds(child);
            break;
        }
        unsafe_calls = 0;
        raise(SIGUSR1);
        calls(1, 300000);
        CHECK(unsafe_calls == 0 && other_threads(NULL) == 0);
    }
    if (getpid() == first) return;
    OK(smitap_region_read(node, "step", &total));
    CHECK(total.calls == 2 && total.elapsed_s >= 0.3 && fabs(total.energy_j / total.elapsed_s - 820) < 220);
}

static pthread_barrier_t all_begun;

static void *last_name_once(void *unused) {
    OK(smitap_region_begin(node, "4999"));
    pthread_barrier_wait(&all_begun);
    OK(smitap_region_end(node, "4999"));
    return unused;
}

/* The megabytes of address space that a process has mapped from smitap's shared memory. */
static double shared_megabytes(pid_t process) {
    char line[512];
    size_t from, to, bytes = 0;
    snprintf(line, sizeof line, "/proc/%d/maps", process);
    FILE *maps = fopen(line, "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:smitap") && sscanf(line, "%zx-%zx", &from, &to) == 2) bytes += to - from;
    fclose(maps);
    return bytes / 1e6;
}

/* The log starts small, and 40 threads with 5,000 names then need over ten times as much. */
static void growth(void) {
    char name[16];
    pthread_t threads[40];
    smitap_region_total total;
    ten_calls();
    OK(smitap_region_read(node, "step", &total));
    CHECK(shared_megabytes(getpid()) < 4 && shared_megabytes(getppid()) < 4);
    for (int n = 0; n < 5000; n++) {
        sprintf(name, "%d", n);
        OK(smitap_region_id(node, name, &id));
    }
    pthread_barrier_init(&all_begun, NULL, LENGTH(threads));
    for (size_t n = 0; n < LENGTH(threads); n++) CHECK(pthread_create(&threads[n], NULL, last_name_once, NULL) == 0);
    for (size_t n = 0; n < LENGTH(threads); n++) pthread_join(threads[n], NULL);
    CHECK(shared_megabytes(getpid()) > 21);
    pid_t child = fork();
    if (child == 0) calls(1, 0), _exit(0);
    succeeds(child);
}

static void no_thread_after_the_close(void) {
    sigset_t blocked;
    sigemptyset(&blocked);
    CHECK(sigprocmask(SIG_SETMASK, &blocked, NULL) == 0);
    for (int round = 0; round < 5; round++) {
        ten_calls();
        CHECK(other_threads(NULL) > 0);
        if (round % 2) OK(smitap_regions_finish(node));
        smitap_close(node);
        CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigisemptyset(&blocked));
        /* This changes nothing, but fails if the process has a second thread. */
        CHECK(unshare(CLONE_THREAD) == 0);
    }
}

/* The rank is pinned to the first of its CPUs. With CHOOSE, SMITAP_CPUS names the last. */
static void pinned(void) {
    cpu_set_t all, one, own;
    char list[32];
    int first = -1, last = -1;
    memset(&all, 0xff, sizeof all);
    CHECK(sched_setaffinity(0, sizeof all, &all) == 0 && sched_getaffinity(0, sizeof all, &all) == 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &all)) last = cpu, first = first < 0 ? cpu : first;
    CPU_ZERO(&one);
    CPU_SET(first, &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    if (getenv("CHOOSE")) {
        sprintf(list, " %d-%d", last, last);
        setenv("SMITAP_CPUS", list, 1);
        CPU_ZERO(&all);
        CPU_SET(last, &all);
    }
    ten_calls();
    CHECK(other_threads(&all) >= 3 && sched_getaffinity(0, sizeof own, &own) == 0 && CPU_EQUAL(&own, &one));
}

static bool is_stopped(pid_t process) {
    char line[512];
    snprintf(line, sizeof line, "/proc/%d/stat", process);
    FILE *file = fopen(line, "r");
    CHECK(fgets(line, sizeof line, file));
    fclose(file);
    return strstr(line, ") T ");
}

/* A worker starts, makes its calls and ends, all while the recorder is stopped. It prints how long the calls took. */
static void stopped_recorder(void) {
    pid_t recorder = getppid();
    for (kill(recorder, SIGSTOP); !is_stopped(recorder);) usleep(1000);
    pid_t worker = fork();
    if (worker == 0) {
        node = open_node();
        double before = seconds();
        OK(smitap_region_id(node, "step", &id));
        double begun = seconds();
        calls(10, 20000);
        printf("%f %f", begun - before, seconds() - begun);
        smitap_close(node);
        exit(0);
    }
    int status;
    waitpid(worker, &status, 0);
    kill(recorder, SIGCONT);
    CHECK(status == 0);
}

/* A worker dies in a call, and is waited for only much later. It prints how long the call had lasted. */
static void zombie(void) {
    pid_t worker = fork();
    if (worker == 0) {
        start();
        OK(smitap_region_begin_id(node, id));
        double begun = seconds();
        usleep(300000);
        dprintf(1, "%f", seconds() - begun);
        raise(SIGKILL);
    }
    CHECK(waitid(P_PID, worker, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
    usleep(1500000);
    wait(NULL);
}

/* The first call for regions comes when every descriptor is in use. */
static void no_descriptors(void) {
    node = open_node();
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
    while (open("/dev/null", O_RDONLY) >= 0) continue;
    OK(smitap_region_id(node, "step", &id));
    calls(10, 1000);
    for (int number = 0; number < 64; number++) CHECK(fcntl(number, F_GETFD) >= 0);
}

/* It runs with AT_SECURE, and with variables that name a simulation, a library, definitions and a trace. */
static void privileged(void) {
    smitap_options options = SMITAP_OPTIONS_INIT;
    CHECK(getauxval(AT_SECURE));
    FAILS(smitap_open(NULL, &node), SMITAP_ERROR_NO_DEVICE, "");
    options.source = "amdsmi";
    CHECK(smitap_open(&options, &node) != SMITAP_OK && !strstr(smitap_last_error(), "callers"));
    options.source = NULL, options.simulation = "mi250x:4";
    OK(smitap_open(&options, &node));
    OK(smitap_region_id(node, "step", &id));
    calls(1, 0);
    smitap_close(node);
}

int main(int argc, char **argv) {
    static const scenario scenarios[] = {
        {"ten_calls", ten_calls}, {"handler_after_fork", handler_after_fork}, {"growth", growth},
        {"no_thread_after_the_close", no_thread_after_the_close}, {"pinned", pinned}, {"zombie", zombie},
        {"stopped_recorder", stopped_recorder}, {"no_descriptors", no_descriptors}, {"privileged", privileged},
    };
    return run_scenario(argc, argv, scenarios, LENGTH(scenarios));
}
