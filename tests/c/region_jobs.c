/* Regions from several threads and processes, on simulated MI250X packages that draw about 410 W each. */
#include "check.h"

#include <dirent.h>
#include <glob.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

static smitap *node;
static uint32_t id;

static void start(const char *name) {
    node = open_node();
    OK(smitap_region_id(node, name, &id));
}

static void calls(int count, unsigned microseconds) {
    for (int call = 0; call < count; call++) {
        OK(smitap_region_begin_id(node, id));
        if (microseconds)
            usleep(microseconds);
        OK(smitap_region_end_id(node, id));
    }
}

static smitap_region_total total_of(const char *name) {
    smitap_region_total total;
    OK(smitap_region_read(node, name, &total));
    return total;
}

static void succeeds(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static int threads(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void step(void) {
    start("step");
    OK(smitap_region_work(node, id, 100));
    calls(1, 250000);
}

/* The same, and from before smitap is opened no table is read. */
static void step_without_a_table(void) {
    char events[4096];
    glob_t tables;
    int watcher = inotify_init1(IN_NONBLOCK);
    /* The recorder reads them too, so only the opening of a table tells. */
    CHECK(glob("/sys/bus/pci/devices/*/gpu_metrics", 0, NULL, &tables) == 0);
    for (size_t i = 0; i < tables.gl_pathc; i++)
        CHECK(inotify_add_watch(watcher, tables.gl_pathv[i], IN_OPEN) >= 0);
    step();
    CHECK(read(watcher, events, sizeof events) < 0 && threads() == 2);
}

/* Under a recorder, a process gets its own figures from that recorder's samples. */
static void guest(void) {
    smitap_call call;
    smitap_call_energy used[3];
    size_t needed;
    start("step");
    OK(smitap_call_begin(node, id, &call));
    usleep(300000);
    OK(smitap_call_end(node, &call));
    for (int settle = 0; settle < 2; settle++) {
        OK(smitap_call_read(node, &call, settle, used, LENGTH(used), &needed));
        CHECK(needed == 3 && used[0].device == -1 && used[1].device == 0 && used[2].device == 2);
        CHECK(used[0].elapsed_s >= 0.3 && fabs(used[1].energy_j / used[1].elapsed_s - 410) < 110);
        CHECK(fabs(used[1].energy_j + used[2].energy_j - used[0].energy_j) < 1e-6);
    }
    CHECK(fabs(total_of("step").energy_j / used[0].energy_j - 1) < 0.02);
    CHECK(threads() == 2);
    printf("%f %s\n", used[0].energy_j, getenv("SMITAP_INTERVAL"));
}

static void misuse(void) {
    smitap_call call;
    node = open_node();
    CHECK(smitap_region_begin_id(node, 0) == SMITAP_ERROR_NO_REGION);
    FAILS(smitap_region_pop(node), SMITAP_ERROR_NO_REGION, "pushed no");
    FAILS(smitap_region_id(node, "x", NULL), SMITAP_ERROR_NULL, "id");
    OK(smitap_region_id(node, "x", &id));
    CHECK(smitap_region_begin_id(NULL, id) == SMITAP_ERROR_NULL);
    CHECK(smitap_region_begin_id(node, id + 1) == SMITAP_ERROR_NO_REGION);
    CHECK(smitap_region_end_id(node, id) == SMITAP_ERROR_NO_REGION);
    FAILS(smitap_region_work(node, id, NAN), SMITAP_ERROR_RANGE, "finite");
    FAILS(smitap_region_work(node, id, -1), SMITAP_ERROR_RANGE, "negative");
    FAILS(smitap_region_work(node, UINT32_MAX, 1), SMITAP_ERROR_NO_REGION, "id");
    OK(smitap_region_push(node, "x"));
    OK(smitap_region_pop(node));
    FAILS(smitap_region_pop(node), SMITAP_ERROR_NO_REGION, "pushed no");
    OK(smitap_call_begin(node, id, &call));
    OK(smitap_call_end(node, &call));
    FAILS(smitap_call_end(node, &call), SMITAP_ERROR_NO_REGION, "is open");
    FAILS(smitap_call_read(node, &call, false, NULL, 1, NULL), SMITAP_ERROR_NULL, "energies");
}

/* Four workers use their parent's handle, and leave as Python's do. */
static void forked_workers(void) {
    pid_t workers[4];
    start("step");
    for (size_t i = 0; i < LENGTH(workers); i++) {
        if ((workers[i] = fork()) == 0) {
            calls(5, 1000);
            CHECK(total_of("step").calls == 5);
            calls(5, 1000);
            _exit(0);
        }
    }
    for (size_t i = 0; i < LENGTH(workers); i++)
        succeeds(workers[i]);
}

static void flood(void) {
    start("hot");
    OK(smitap_region_push(node, "whole"));
    calls(300000, 0);
    OK(smitap_region_pop(node));
    raise(SIGKILL);
}

/* The recorder is killed after 11 calls, and this process goes on measuring. */
static void orphan(void) {
    start("step");
    calls(11, 1000);
    usleep(600000);
    kill(getppid(), SIGKILL);
    usleep(100000);
    CHECK(total_of("step").calls == 11);
    OK(smitap_region_id(node, "later", &id));
    usleep(200000);
    calls(1, 200000);
    smitap_region_total later = total_of("later");
    CHECK(fabs(later.energy_j / later.elapsed_s - 820) < 220);
    puts("done");
}

/* Overwrites the start of this process's own shared memory, as a wild pointer would. */
static void scribble(void) {
    char line[512];
    void *start_of_log;
    start("step");
    calls(1, 1000);
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        if (strstr(line, "memfd:smitap") && strstr(line, "rw-s") && sscanf(line, "%p", &start_of_log) == 1)
            memset(start_of_log, 0x5a, 16);
    calls(1, 1000);
}

static void every(int microseconds, void (*handler)(int)) {
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    signal(SIGALRM, handler);
    CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

static atomic_long handled;

static void edges_in_handler(int signal) {
    (void)signal;
    calls(1, 0);
    handled++;
}

/* Ends the calls that the main thread begins. */
static void *end_for_another(void *count) {
    for (long left = *(long *)count; left > 0;) {
        if (smitap_region_end(node, "handed over") == SMITAP_OK)
            left--;
        else
            usleep(100);
    }
    calls(1000, 0);
    return NULL;
}

static void threads_and_handlers(void) {
    long own = 1, each = 2000;
    pthread_t others[3];
    start("hot");
    calls(1, 0);
    every(200, edges_in_handler);
    for (; handled < 300; own++)
        calls(1, 0);
    every(0, SIG_IGN);
    for (size_t i = 0; i < LENGTH(others); i++)
        CHECK(pthread_create(&others[i], NULL, end_for_another, &each) == 0);
    for (long call = 0; call < 3 * each; call++)
        OK(smitap_region_begin(node, "handed over"));
    for (size_t i = 0; i < LENGTH(others); i++)
        pthread_join(others[i], NULL);
    CHECK(smitap_region_end(node, "handed over") == SMITAP_ERROR_NO_REGION);
    CHECK((long)total_of("hot").calls == own + handled + 3000 && total_of("handed over").calls == 6000);
}

static void leave(int signal) {
    (void)signal;
    exit(0);
}

/* Nearly all of this loop's time is spent inside smitap. */
static void exit_in_a_handler(void) {
    node = open_node();
    OK(smitap_regions_start(node, NULL, 0, SMITAP_REGIONS_EXACT, NULL));
    OK(smitap_region_id(node, "step", &id));
    calls(1, 0);
    for (every(20000 + getpid() % 1000, leave);; total_of("step"))
        calls(1, 0);
}

static size_t mappings_of(pid_t process) {
    char line[512];
    size_t count = 0;
    snprintf(line, sizeof line, "/proc/%d/maps", process);
    FILE *maps = fopen(line, "r");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "memfd:smitap") != NULL;
    fclose(maps);
    return count;
}

static void step_as_nobody(void) {
    CHECK(setuid(65534) == 0);
    step();
}

/* Workers are forked, stopped and killed at random. It prints the calls that were ended, and how many were killed. */
static void soak(void) {
    enum { WORKERS = 6 };
    const char *seconds = getenv("SMITAP_SOAK_SECONDS");
    atomic_long *ended = mmap(NULL, sizeof *ended, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t workers[WORKERS] = {0};
    long killed = 0;
    alarm(0);
    start("step");
    size_t before;
    while ((before = mappings_of(getppid())) == 0)
        usleep(1000);
    for (int round = 0; round < 100 * (seconds ? atoi(seconds) : 3); round++) {
        pid_t *worker = &workers[rand() % WORKERS];
        if (*worker == 0 && (*worker = fork()) == 0) {
            for (;; *ended += 1)
                calls(1, *ended % 50 ? 0 : 500);
        }
        usleep(10000);
        /* The recorder is stopped too, for long enough to fall behind. */
        if (round % 100 == 40 || round % 100 == 80)
            kill(getppid(), round % 100 == 40 ? SIGSTOP : SIGCONT);
        int signal = (int[]){SIGSTOP, SIGCONT, SIGCONT, SIGKILL}[rand() % 4];
        kill(*worker, signal);
        if (signal == SIGKILL && waitpid(*worker, NULL, 0) > 0)
            *worker = 0, killed++;
    }
    for (int i = 0; i < WORKERS; i++)
        if (workers[i] && kill(workers[i], SIGKILL) == 0 && waitpid(workers[i], NULL, 0) > 0)
            killed++;
    /* The recorder lets go of each dead worker's log once it has caught up. */
    for (alarm(240); mappings_of(getppid()) > before;)
        usleep(10000);
    printf("%ld %ld\n", *ended, killed);
}

int main(int argc, char **argv) {
    static const scenario scenarios[] = {
        {"step", step}, {"guest", guest}, {"misuse", misuse}, {"forked_workers", forked_workers},
        {"flood", flood}, {"orphan", orphan}, {"scribble", scribble}, {"soak", soak},
        {"step_without_a_table", step_without_a_table}, {"step_as_nobody", step_as_nobody},
        {"threads_and_handlers", threads_and_handlers}, {"exit_in_a_handler", exit_in_a_handler},
    };
    return run_scenario(argc, argv, scenarios, LENGTH(scenarios));
}
