/* What makes a call safe in a signal handler: it allocates nothing, makes no system call and leaves errno alone. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "check.h"

static _Thread_local bool forbidden;

/* These take the place of the C library's allocator, for smitap too. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);
void *malloc(size_t size) { return forbidden ? _exit(3), NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return forbidden ? _exit(3), NULL : __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return forbidden ? _exit(3), NULL : __libc_realloc(block, size); }
void free(void *block) { forbidden ? _exit(3) : __libc_free(block); }

/* From here on, this thread may only end the process. A machine without a vDSO needs a system call for the time. */
static void forbid_system_calls(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clock_gettime, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH(filter), filter};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static void sampled_reads(void) {
    const char *names[] = {"power", "fan_speed_sensor=0"};
    smitap_sampler *sampler;
    smitap_progress progress;
    int64_t values[2];
    uint64_t times_ns[2];
    OK(smitap_sampler_start(open_node(), names, 2, 86400000000000, &sampler));
    forbid_system_calls();
    forbidden = true;
    errno = EDOM;
    CHECK(smitap_sampler_latest(sampler, values, NULL, 2, NULL) == SMITAP_PARTIAL);
    CHECK(smitap_sampler_latest(sampler, values, NULL, 1, NULL) == SMITAP_ERROR_COUNT);
    CHECK(smitap_sampler_frame(sampler, 1, values, NULL, 2, times_ns) == SMITAP_PARTIAL);
    CHECK(smitap_sampler_frame(sampler, 9, values, NULL, 2, times_ns) == SMITAP_ERROR_NOT_YET);
    OK(smitap_sampler_times(sampler, SMITAP_LATEST, times_ns, 2));
    CHECK(smitap_sampler_times(sampler, 9, times_ns, 2) == SMITAP_ERROR_NOT_YET);
    OK(smitap_sampler_progress(sampler, &progress));
    CHECK(smitap_sampler_progress(sampler, NULL) == SMITAP_ERROR_NULL);
    CHECK(*smitap_result_message(SMITAP_ERROR_COUNT) && *smitap_status_name(SMITAP_STATUS_BUSY));
    CHECK(errno == EDOM && smitap_last_error()[0] == 0);
    _exit(0);
}

static void edges_by_id(void) {
    smitap *node = open_node();
    uint32_t id, unused;
    OK(smitap_region_id(node, "unused", &unused));
    OK(smitap_region_id(node, "step", &id));
    OK(smitap_region_begin_id(node, id));
    forbidden = true;
    errno = EDOM;
    for (int call = 0; call < 100000; call++) {
        OK(smitap_region_end_id(node, id));
        OK(smitap_region_begin_id(node, id));
    }
    OK(smitap_region_begin_id(node, unused));
    OK(smitap_region_end_id(node, unused));
    CHECK(smitap_region_end_id(node, unused) == SMITAP_ERROR_NO_REGION);
    CHECK(smitap_region_begin_id(node, 60000) == SMITAP_ERROR_NO_REGION);
    CHECK(errno == EDOM && smitap_last_error()[0] == 0);
    forbidden = false;
}

static smitap_set *set;
static atomic_int refusals;

static void use_the_set(int signal) {
    size_t count;
    (void)signal;
    refusals += smitap_set_count(set, &count) == SMITAP_ERROR_IN_USE;
}

/* A read of the throttling sleeps for 100 ms, so the signal comes in the middle of it. A wait for the set would never end. */
static void set_in_use(void) {
    const char *name = "ppt_pwr_violation_pct";
    int64_t value;
    set = running_set(open_node(), &name, 1);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    CHECK(signal(SIGPROF, use_the_set) != SIG_ERR && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, 20000000}, {0, 20000000}}, NULL) == 0);
    while (refusals == 0) OK(smitap_set_read(set, &value, NULL, 1));
    CHECK(timer_delete(timer) == 0);
}

/* No call leaves a handler installed, or changes the thread's mask. */
static void signals_are_left_alone(void) {
    const char *name = "power";
    struct sigaction before[NSIG] = {0}, action = {0};
    smitap_region_total total;
    smitap_sampler *sampler;
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &before[number]);
    smitap *node = open_node();
    OK(smitap_sampler_start(node, &name, 1, 1000000, &sampler));
    OK(smitap_region_begin(node, "step"));
    CHECK(smitap_region_read(node, "step", &total) <= SMITAP_PARTIAL);
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        CHECK(sigaction(number, NULL, &action) != 0 || action.sa_handler == before[number].sa_handler);
        CHECK((sigismember(&mask, number) == 1) == (number == SIGUSR1));
    }
}

int main(int argc, char **argv) {
    const scenario all[] = {
        {"sampled_reads", sampled_reads},
        {"edges_by_id", edges_by_id},
        {"set_in_use", set_in_use},
        {"signals_are_left_alone", signals_are_left_alone},
    };
    return run_scenario(argc, argv, all, LENGTH(all));
}
