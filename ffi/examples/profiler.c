/* A sampling profiler in a page. It charges the energy of the job's first GPU to the phases of a program, which here
 * reads its input and hashes it. Every microjoule between the start and the end is charged exactly once. */
#define _POSIX_C_SOURCE 200809L
#include <signal.h>
#include <smitap.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum { READING, HASHING, PHASES };
static const char *const PHASE_NAMES[PHASES] = {"reading", "hashing"};

/* Where the program is. A real profiler takes that from the handler's context. */
static volatile sig_atomic_t phase;
static smitap_sampler *sampler;
static _Atomic int64_t charged_up_to, microjoules[PHASES];

/* Charges the counter's rise since the last charge. Power times the period would lose energy with each late signal. */
static void charge(int signal) {
    (void)signal;
    int64_t total, before = charged_up_to;
    /* A sample that has no value charges nothing, and the next one catches up. */
    if (smitap_sampler_latest(sampler, &total, NULL, 1, NULL) != SMITAP_OK) return;
    /* Handlers may run on several threads at once. Each rise goes to the one that moves the mark. */
    while (total > before && !atomic_compare_exchange_weak(&charged_up_to, &before, total)) continue;
    if (total > before) microjoules[phase] += total - before;
}

static unsigned int work(void) {
    unsigned int hash = 0;
    unsigned char block[4096];
    for (size_t size; phase = READING, (size = fread(block, 1, sizeof block, stdin)) > 0;) {
        phase = HASHING;
        for (size_t i = 0; i < size; i++) hash = hash * 31 + block[i];
    }
    return hash;
}

int main(void) {
    const char *name = "package_energy";
    int64_t start;
    smitap *node;
    if (smitap_open(NULL, &node) || smitap_sampler_start(node, &name, 1, 10000000, &sampler)) {
        fprintf(stderr, "%s\n", smitap_last_error());
        return 1;
    }
    /* The counter holds all energy since boot, and none of that is the program's. */
    if (smitap_sampler_latest(sampler, &start, NULL, 1, NULL) != SMITAP_OK) {
        fprintf(stderr, "%s has no value; `smitap read %s` says why\n", name, name);
        return 1;
    }
    charged_up_to = start;

    /* The timer counts real time, because a GPU draws power while its program sleeps. */
    timer_t timer;
    struct sigaction action = {.sa_handler = charge, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    struct itimerspec period = {.it_interval.tv_nsec = 10000000, .it_value.tv_nsec = 10000000};
    if (sigaction(SIGPROF, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &timer) ||
        timer_settime(timer, 0, &period, NULL)) {
        perror("the profiler's timer");
        return 1;
    }
    unsigned int hash = work();

    /* No handler may run once the sampler is gone. One more sample charges the time since the last. */
    timer_delete(timer);
    signal(SIGPROF, SIG_IGN);
    smitap_sampler_sample(sampler);
    charge(0);
    smitap_sampler_stop(sampler);
    smitap_close(node);

    printf("hash %08x\n", hash);
    for (int i = 0; i < PHASES; i++) printf("%s %.6f J\n", PHASE_NAMES[i], microjoules[i] / 1e6);
    return 0;
}
