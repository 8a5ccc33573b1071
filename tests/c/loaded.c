/* The shared library under dlopen, where a thread's first use of a thread-local calls malloc. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include "check.h"

static void *library;
static smitap_sampler *sampler;

#define LOADED(function) ((__typeof__(function) *)dlsym(library, #function))

static void *read_on_a_new_thread(void *unused) {
    __typeof__(smitap_sampler_latest) *latest = LOADED(smitap_sampler_latest);
    __typeof__(smitap_last_error) *last_error = LOADED(smitap_last_error);
    int64_t value;
    size_t heap = mallinfo2().uordblks;
    OK(latest(sampler, &value, NULL, 1, NULL));
    CHECK(latest(sampler, &value, NULL, 2, NULL) == SMITAP_ERROR_COUNT);
    CHECK(latest(NULL, &value, NULL, 1, NULL) == SMITAP_ERROR_NULL);
    CHECK(mallinfo2().uordblks == heap);
    /* The probe does see a thread-local. */
    CHECK(last_error()[0] == 0 && mallinfo2().uordblks != heap);
    return unused;
}

int main(int argc, char **argv) {
    const char *name = "power";
    smitap *node;
    pthread_t thread;
    CHECK(argc == 2 && (library = dlopen(argv[1], RTLD_NOW)));
    OK(LOADED(smitap_open)(NULL, &node));
    OK(LOADED(smitap_sampler_start)(node, &name, 1, 3600000000000, &sampler));
    /* The sampler's own threads allocate as they start. */
    for (size_t heap = 0; heap != mallinfo2().uordblks; usleep(300000)) heap = mallinfo2().uordblks;
    CHECK(pthread_create(&thread, NULL, read_on_a_new_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);

    /* The library stays mapped under its threads. */
    CHECK(dlclose(library) == 0 && dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    return 0;
}
