/* Steps of STEP_MS with gaps of 20 ms, for SECONDS. All processes that run it begin and end their steps together.
 * On a simulated node a step draws 700 W and a gap 150 W, on the device that the rank names. */
#include "check.h"

#include <time.h>

static uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void sleep_until(uint64_t ns) {
    clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
}

/* The read calls of a process so far, as the kernel counts them. */
static long reads_of(pid_t process) {
    char line[64];
    long count = 0;
    snprintf(line, sizeof line, "/proc/%d/io", process);
    FILE *file = fopen(line, "r");
    while (fgets(line, sizeof line, file) && sscanf(line, "syscr: %ld", &count) != 1) continue;
    fclose(file);
    return count;
}

/* For each step it prints "step", the true joules, smitap's joules and bounds, the verdict, and the part of the step's
 * length that asking took. At the end it prints "reads" and its own read calls for each second. */
int main(void) {
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    size_t device = rank ? (size_t)atoi(rank) : 0;
    /* The odd microseconds make the steps drift against the sampler's ticks. */
    uint64_t step_ns = atoi(getenv("STEP_MS")) * 1000000ull, cycle_ns = step_ns + 20710000;
    bool is_simulated = getenv("SMITAP_SIM");
    uint32_t id;
    smitap *node = open_node();
    OK(smitap_region_id(node, "step", &id));
    /* Processes that are still starting would keep the others from their processors. */
    if (getenv("WAIT_MS")) usleep(atoi(getenv("WAIT_MS")) * 1000);
    uint64_t first_ns = (now_ns() / cycle_ns + 1) * cycle_ns, begin_ns = first_ns;
    sleep_until(first_ns);
    long reads = reads_of(getpid());
    for (; begin_ns < first_ns + atof(getenv("SECONDS")) * 1e9; begin_ns += cycle_ns) {
        smitap_call call;
        smitap_call_energy used;
        sleep_until(begin_ns);
        if (is_simulated) OK(smitap_simulate_load(node, device, 700));
        OK(smitap_call_begin(node, id, &call));
        sleep_until(begin_ns + step_ns);
        OK(smitap_call_end(node, &call));
        if (!is_simulated) continue;
        OK(smitap_simulate_load(node, device, 150));
        uint64_t asked_ns = now_ns();
        CHECK(smitap_call_read(node, &call, false, &used, 1, NULL) <= SMITAP_PARTIAL);
        double part = (double)(now_ns() - asked_ns) / (call.end_ns - call.begin_ns);
        dprintf(1, "step %f %f %f %f %s %f\n", 700e-9 * (call.end_ns - call.begin_ns), used.energy_j, used.energy_low_j,
                used.energy_high_j, used.quality, part);
    }
    sleep_until(begin_ns);
    /* Two of the calls are those that fetched the first count. */
    dprintf(1, "reads %f\n", (reads_of(getpid()) - reads - 2) * 1e9 / (begin_ns - first_ns));
    smitap_close(node);
    return 0;
}
