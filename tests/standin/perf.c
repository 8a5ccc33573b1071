/* The kernel's perf events, to be preloaded under the real AMD SMI. A counter's first count is the `config` that
 * it was opened with. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number != SYS_perf_event_open)
        return ((typeof(syscall) *)dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
    /* The count, and the times for which it was enabled and running. */
    uint64_t reading[] = {((struct perf_event_attr *)a)->config, 1000, 1000};
    int counter = memfd_create("counter", MFD_CLOEXEC);
    return pwritev(counter, &(struct iovec){reading, sizeof reading}, 1, 0) < 0 ? -1 : counter;
}

int ioctl(int file, unsigned long request, long argument)
{
    if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE)
        return 0;
    return syscall(SYS_ioctl, file, request, argument, 0, 0, 0);
}
