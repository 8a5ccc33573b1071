/* Threads that are cancelled while they are inside the library. Each call completes, and the thread is cancelled at its own
 * next cancellation point. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "check.h"

enum { MS = 1000000 };

static smitap *node;
static atomic_int completed;

/* The request is there before the calls begin, so the first cancellation point that they reach would act on it. */
static void *cancelled_beforehand(void *calls) {
    pthread_cancel(pthread_self());
    (*(void (**)(void))calls)();
    completed++;
    pthread_testcancel();
    return NULL;
}

static void completes(void (*calls)(void)) {
    pthread_t thread;
    void *result;
    completed = 0;
    CHECK(pthread_create(&thread, NULL, cancelled_beforehand, &calls) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED && completed == 1);
}

static void open_it(void) { node = open_node(); }

static void close_it(void) { smitap_close(node); }

/* A read of the throttling sleeps. */
static void read_it(void) {
    const char *names[] = {"power", "ppt_pwr_violation_pct", "power_cap"};
    int64_t values[3];
    smitap_list *list;
    smitap_sampler *sampler;
    smitap_set *set = running_set(node, names, 3);
    CHECK(smitap_set_read(set, values, NULL, 3) <= SMITAP_PARTIAL);
    OK(smitap_set_write(set, 2, 500000000));
    smitap_set_destroy(set);
    OK(smitap_list_create(node, &list));
    smitap_list_destroy(list);
    OK(smitap_sampler_start(node, names, 1, 10 * MS, &sampler));
    OK(smitap_sampler_wait(sampler, SMITAP_LATEST, UINT64_MAX));
    OK(smitap_sampler_sample(sampler));
    smitap_sampler_stop(sampler);
}

/* The first edge starts the regions, and opens their trace. */
static void measure_a_call(void) {
    smitap_call call;
    smitap_call_energy energy;
    smitap_region_total total;
    uint32_t id;
    OK(smitap_region_push(node, "outer"));
    OK(smitap_region_id(node, "step", &id));
    OK(smitap_call_begin(node, id, &call));
    OK(smitap_call_end(node, &call));
    CHECK(smitap_call_read(node, &call, true, &energy, 1, NULL) <= SMITAP_PARTIAL);
    OK(smitap_region_pop(node));
    CHECK(smitap_region_read(node, "step", &total) <= SMITAP_PARTIAL);
}

/* It makes a thread's queue grow and wrap. */
static void flood(void) {
    uint32_t id;
    OK(smitap_region_id(node, "flood", &id));
    for (int call = 0; call < 100000; call++) {
        OK(smitap_region_begin_id(node, id));
        OK(smitap_region_end_id(node, id));
    }
}

static void start_exact(void) { OK(smitap_regions_start(node, NULL, 0, SMITAP_REGIONS_EXACT, NULL)); }

static void finish(void) { OK(smitap_regions_finish(node)); }

static void every_call(void) {
    void (*const all[])(void) = {open_it, read_it,     measure_a_call, flood,  close_it,
                                 open_it, start_exact, measure_a_call, finish, close_it};
    for (size_t i = 0; i < LENGTH(all); i++) completes(all[i]);
}

static void in_a_forked_child(void) {
    int status;
    open_it();
    measure_a_call();
    if (fork() == 0) {
        completes(measure_a_call);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

static void *keep_measuring(void *unused) {
    for (;; pthread_testcancel()) {
        measure_a_call();
        completed++;
    }
    return unused;
}

/* Nearly all of the thread's time is spent in the wait of smitap_call_read. */
static void while_waiting(void) {
    smitap_region_total total;
    open_it();
    for (int round = 0; round < 5; round++) {
        pthread_t thread;
        void *result;
        int before = completed;
        CHECK(pthread_create(&thread, NULL, keep_measuring, NULL) == 0);
        while (completed == before) usleep(700);
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    }
    CHECK(smitap_region_read(node, "step", &total) <= SMITAP_PARTIAL && (int)total.calls == completed);
}

static void state_is_kept(void) {
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    open_it();
    measure_a_call();
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state);
    CHECK(state == PTHREAD_CANCEL_DISABLE);
}

int main(int argc, char **argv) {
    const scenario all[] = {
        {"every_call", every_call},
        {"in_a_forked_child", in_a_forked_child},
        {"while_waiting", while_waiting},
        {"state_is_kept", state_is_kept},
    };
    return run_scenario(argc, argv, all, LENGTH(all));
}
