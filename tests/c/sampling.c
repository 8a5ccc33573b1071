/* The age of a sampler's values, and a sampler whose thread is killed. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "check.h"

enum { MS = 1000000 };

/* The throttling takes 100 ms to read, so most frames have one that is older than they are. */
static void ages(void) {
    const char *names[] = {"power", "ppt_pwr_violation_pct"};
    smitap_sampler *sampler;
    smitap_progress progress;
    int64_t values[2];
    uint64_t frame_ns = 0, times_ns[2] = {0, 0};
    OK(smitap_sampler_start(open_node(), names, 2, 10 * MS, &sampler));
    while (times_ns[0] != frame_ns || frame_ns - times_ns[1] < 50 * MS) {
        usleep(5000);
        OK(smitap_sampler_progress(sampler, &progress));
        CHECK(smitap_sampler_frame(sampler, progress.latest, values, NULL, 2, &frame_ns) <= SMITAP_PARTIAL);
        OK(smitap_sampler_times(sampler, progress.latest, times_ns, 2));
        CHECK(times_ns[0] <= frame_ns && times_ns[1] <= frame_ns);
    }
    CHECK(values[1] != SMITAP_NO_VALUE);
    OK(smitap_sampler_times(sampler, SMITAP_LATEST, times_ns, 2));
    CHECK(smitap_sampler_times(sampler, 1, times_ns, 3) == SMITAP_ERROR_COUNT);
    CHECK(smitap_sampler_times(sampler, 1, NULL, 2) == SMITAP_ERROR_NULL);
    CHECK(smitap_sampler_times(NULL, 1, times_ns, 2) == SMITAP_ERROR_NULL);
    CHECK(smitap_sampler_times(sampler, 1ull << 40, times_ns, 2) == SMITAP_ERROR_NOT_YET);
    smitap_sampler_stop(sampler);
}

/* The kernel kills the sampler's thread when it first sleeps. This thread waits with another call. */
static void death(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clock_nanosleep, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_THREAD),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH(filter), filter};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    const char *name = "power";
    smitap_sampler *sampler;
    smitap_progress progress;
    smitap_result result;
    int64_t value;
    OK(smitap_sampler_start(open_node(), &name, 1, MS, &sampler));
    while ((result = smitap_sampler_latest(sampler, &value, NULL, 1, NULL)) <= SMITAP_PARTIAL) poll(NULL, 0, 5);
    CHECK(result == SMITAP_ERROR_DIED && smitap_sampler_progress(sampler, &progress) == SMITAP_ERROR_DIED);
    CHECK(smitap_sampler_frame(sampler, 1, &value, NULL, 1, NULL) <= SMITAP_PARTIAL);
    smitap_sampler_stop(sampler);
}

int main(int argc, char **argv) {
    const scenario all[] = {{"ages", ages}, {"death", death}};
    return run_scenario(argc, argv, all, LENGTH(all));
}
