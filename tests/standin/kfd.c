/* The compute driver's event stream, to be preloaded. The GPU whose id is THROTTLED_GPU has 200 notices waiting.
 * The process aborts at its exit unless each subscriber has asked for thermal notices alone. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/ioctl.h>

/* From linux/kfd_ioctl.h, which needs libdrm's headers. */
struct kfd_ioctl_smi_events_args { uint32_t gpuid, anon_fd; };
#define AMDKFD_IOC_SMI_EVENTS _IOWR('K', 0x1F, struct kfd_ioctl_smi_events_args)
#define THERMAL_THROTTLE_MASK 2

static int queues[64], count;

int ioctl(int file, unsigned long request, struct kfd_ioctl_smi_events_args *arguments)
{
    static const char notice[] = "2 100000000:1f\n";
    int ends[2];
    if (request != AMDKFD_IOC_SMI_EVENTS)
        return syscall(SYS_ioctl, file, request, arguments);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
        abort();
    for (int sent = 0; arguments->gpuid == (uint32_t)atoi(getenv("THROTTLED_GPU")) && sent < 200; sent++)
        if (write(ends[1], notice, sizeof notice - 1) < 0)
            abort();
    queues[count++] = ends[1];
    arguments->anon_fd = ends[0];
    return 0;
}

__attribute__((destructor)) static void check_masks(void)
{
    uint64_t mask;
    for (int queue = 0; queue < count; queue++)
        if (read(queues[queue], &mask, sizeof mask) != sizeof mask || mask != THERMAL_THROTTLE_MASK)
            abort();
}
