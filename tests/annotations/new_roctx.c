/* A stand-in for librocprofiler-sdk-roctx, which Debian lacks. Its symbols have no version. It prints its calls. */
#include <stdint.h>
#include <stdio.h>

static int depth;

int roctxRangePushA(const char *name) { return printf("push %s,", name), depth++; }
int roctxRangePop(void) { return printf("pop,"), --depth; }
uint64_t roctxRangeStartA(const char *name) { return printf("start %s,", name), 77; }
void roctxRangeStop(uint64_t id) { printf("stop %d,", (int)id); }
void roctxMarkA(const char *name) { printf("%s,", name); }
