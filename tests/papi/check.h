/* What the programs over PAPI share. A failed check prints its place and ends the process. */
#include <papi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define GIVES(call, wanted)                                                                \
    do {                                                                                   \
        long long got = (call);                                                            \
        if (got != (wanted)) {                                                             \
            fprintf(stderr, "%s:%d: %s gave %lld\n", __FILE__, __LINE__, #call, got);      \
            exit(1);                                                                       \
        }                                                                                  \
    } while (0)
#define OK(call) GIVES(call, PAPI_OK)
#define CHECK(condition) GIVES(!!(condition), 1)

static inline int set_of(const char *name) {
    int set = PAPI_NULL;
    OK(PAPI_create_eventset(&set));
    OK(PAPI_add_named_event(set, name));
    return set;
}

static inline void destroy(int set) {
    OK(PAPI_cleanup_eventset(set));
    OK(PAPI_destroy_eventset(&set));
}

static inline double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
