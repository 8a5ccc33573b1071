/* What the annotated programs share. With OWN_CALLS, they use smitap's calls in place of their annotations. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                    \
    do {                                                                    \
        if (!(condition)) {                                                 \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            _exit(1);                                                       \
        }                                                                   \
    } while (0)

#ifdef OWN_CALLS
#include <smitap.h>
static smitap *node;
static inline void own_begin(const char *name) {
    CHECK(node || smitap_open(NULL, &node) == SMITAP_OK);
    CHECK(smitap_region_begin(node, name) == SMITAP_OK);
}
static inline void own_end(const char *name) { CHECK(smitap_region_end(node, name) == SMITAP_OK); }
#endif

/* Stands for the GPU's work: the test's script in WORK, which finds the phase's number in PHASE. */
static inline void work(const char *phase) {
    CHECK(!getenv("WORK") || (setenv("PHASE", phase, 1) == 0 && system(getenv("WORK")) == 0));
}
