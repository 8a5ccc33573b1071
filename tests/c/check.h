/* What the C tests share. A failed check prints its place and ends the process. */
#ifndef SMITAP_TESTS_CHECK_H
#define SMITAP_TESTS_CHECK_H

#include <smitap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

#define CHECK(condition)                                                                              \
    do {                                                                                              \
        if (!(condition)) {                                                                           \
            fprintf(stderr, "%s:%d: %s (last error: %s)\n", __FILE__, __LINE__, #condition,           \
                    smitap_last_error());                                                             \
            _exit(1);                                                                                 \
        }                                                                                             \
    } while (0)

#define OK(call) CHECK((call) == SMITAP_OK)

/* The call fails with this result, and its message holds these words. */
#define FAILS(call, result, words) CHECK((call) == (result) && strstr(smitap_last_error(), words))

typedef struct {
    const char *name;
    void (*run)(void);
} scenario;

/* Runs the scenario that the first argument names. The alarm only ends one that hangs. */
static inline int run_scenario(int argc, char **argv, const scenario *scenarios, size_t count) {
    alarm(240);
    for (size_t i = 0; argc > 1 && i < count; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    fprintf(stderr, "no such scenario\n");
    return 2;
}

static inline smitap *open_node(void) {
    smitap *node;
    OK(smitap_open(NULL, &node));
    return node;
}

static inline smitap_set *running_set(smitap *node, const char *const *names, size_t count) {
    smitap_set *set;
    OK(smitap_set_create(node, names, count, &set));
    OK(smitap_set_start(set));
    return set;
}

#endif
