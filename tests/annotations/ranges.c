/* A program with roctx ranges. It is also built as a module, which host.c loads as Python would. */
#include "phases.h"

#include <linux/sched.h>
#include <pthread.h>
#include <roctx.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#ifdef OWN_CALLS
static void phases(void) {
    own_begin("outer"), work("1");
    own_begin("inner"), work("2");
    own_begin("across"), own_end("inner"), own_end("outer"), work("3");
    own_end("across");
}
#else
static void *stop(void *id) {
    roctxRangeStop(*(roctx_range_id_t *)id);
    return NULL;
}

static void phases(void) {
    pthread_t thread;
    CHECK(roctxRangePushA("outer") == 0);
    work("1");
    CHECK(roctxRangePushA("inner") == 1);
    work("2");
    roctxMarkA("mark");
    roctx_range_id_t id = roctxRangeStartA("across");
    CHECK(roctxRangePop() == 1 && roctxRangePop() == 0);
    work("3");
    CHECK(pthread_create(&thread, NULL, stop, &id) == 0 && pthread_join(thread, NULL) == 0);
}
#endif

static void range(const char *name) { CHECK(roctxRangePushA(name) >= 0 && roctxRangePop() >= 0); }

static void misuse(void) {
    static char name[5001];
    CHECK(roctxRangePop() < 0 && roctxRangePop() < 0);
    roctxRangePushA("kept");
    range(NULL), range("");
    roctx_range_id_t id = roctxRangeStartA(NULL);
    roctxRangeStop(id), roctxRangeStop(id);
    for (int at = 0; at < 5000; at += 2)
        memcpy(name + at, "\xc3\xa9", 2);
    range(name), range(name);
    name[4999]++;
    range(name), range("caf\xe9"), range("caf\xe8"), range("=1+1,\"\x1b[2J\n<b>");
    if (fork() == 0) {
        roctxRangePop(), range("child");
        _exit(0);
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    usleep(200000);
    roctxRangePop();
}

static void names(void) {
    char name[16];
    for (int n = 0; n < 65600; n++)
        sprintf(name, "%d", n), range(name);
    range("0");
}

/* The names of PyTorch's emit_nvtx, of which no two are the same. */
static void operators(void) {
    char name[128];
    for (int n = 0; n < 70000; n++)
        sprintf(name, "aten::mm, seq = %d, op_id = %d", n, n + 1), range(name);
    range("aten::empty, op_id = 3"), range("MmBackward, stashed seq=3"), range("a, seq = 3b, op_id = ");
    range("aten::mm, op_id = 15, sizes = [[2, 8], []], input_op_ids = [(14,0), (0,-1)]"), range("evaluate");
}

/* What a second thread, or a reserve of address space, would keep a program from doing. */
static void demanding(void) {
    range("before");
    CHECK(syscall(SYS_unshare, CLONE_THREAD) == 0);
    CHECK(malloc(800 << 20));
    range("after");
}

/* The log cannot grow, once the program has taken all of its address space. */
static void no_address_space(void) {
    char name[1000];
    range("before");
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){1, 1}) == 0);
    for (int n = 0; n < 2000; n++)
        sprintf(name, "%999d", n), range(name);
}

static void no_descriptors(void) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
    while (dup(1) >= 0) continue;
    range("step");
}

/* The old library tells a tracer, such as roctracer, of each call that reaches it. */
void roctxRegisterTracerCallback(int (*callback)(uint32_t domain, uint32_t operation, void *data)) __attribute__((weak));

static int trace(uint32_t domain, uint32_t operation, void *data) {
    (void)domain, (void)data;
    printf("%u", operation);
    return 0;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    if (strcmp(argv[1], "traced") == 0 && roctxRegisterTracerCallback)
        roctxRegisterTracerCallback(trace);
    const struct { const char *name; void (*run)(void); } scenarios[] = {
        {"phases", phases}, {"traced", phases}, {"misuse", misuse}, {"names", names}, {"operators", operators},
        {"demanding", demanding}, {"no_address_space", no_address_space}, {"no_descriptors", no_descriptors},
    };
    for (size_t n = 0; n < sizeof scenarios / sizeof *scenarios; n++)
        if (strcmp(argv[1], scenarios[n].name) == 0)
            scenarios[n].run();
    return 0;
}
