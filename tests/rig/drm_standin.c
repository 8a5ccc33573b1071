/* Takes the place of libdrm_amdgpu, whose ioctls a plain file cannot answer.
 * AMD SMI crashes when drmGetVersion fails, so it cannot do without. The few
 * answers given come from the node's sysfs files; other queries get EINVAL. */
#include <amdgpu.h>
#include <amdgpu_drm.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xf86drm.h>

/* Reads the first line of a sysfs file of the device that fd was opened on. */
static void read_text(int fd, const char *name, char *text, int size)
{
    char path[512], target[256] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    text[0] = 0;
    if (readlink(path, target, sizeof target - 1) < 0 || !strrchr(target, '/'))
        return;
    snprintf(path, sizeof path, "/sys/class/drm%s/device/%s", strrchr(target, '/'), name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(text, size, file))
        text[strcspn(text, "\n")] = 0;
    fclose(file);
}

static uint64_t read_number(int fd, const char *name)
{
    char text[32];
    read_text(fd, name, text, sizeof text);
    return strtoull(text, NULL, 0);
}

drmVersionPtr drmGetVersion(int fd)
{
    static drmVersion version = {3, 64, 0, 6, "amdgpu", 1, "0", 7, "AMD GPU"};
    return fd < 0 ? NULL : &version;
}

void drmFreeVersion(drmVersionPtr version) { (void)version; }

int drmGetDevice(int fd, drmDevicePtr *device)
{
    static drmPciDeviceInfo ids = {.vendor_id = 0x1002};
    static drmPciBusInfo bus;
    static drmDevice any = {.bustype = DRM_BUS_PCI, .businfo.pci = &bus, .deviceinfo.pci = &ids};
    (void)fd;
    *device = &any;
    return 0;
}

void drmFreeDevice(drmDevicePtr *device) { (void)device; }

int drmCommandWrite(int fd, unsigned long command, void *data, unsigned long size)
{
    const struct drm_amdgpu_info *request = data;
    union {
        uint64_t number;
        struct drm_amdgpu_info_vram_gtt sizes;
        struct drm_amdgpu_info_device device;
        struct drm_amdgpu_info_vbios vbios;
    } answer;
    (void)size;
    memset(&answer, 0, sizeof answer);
    if (command != DRM_AMDGPU_INFO)
        return -EINVAL;
    switch (request->query) {
    case AMDGPU_INFO_VRAM_USAGE:
        answer.number = read_number(fd, "mem_info_vram_used");
        break;
    case AMDGPU_INFO_VRAM_GTT:
        answer.sizes.vram_size = read_number(fd, "mem_info_vram_total");
        answer.sizes.vram_cpu_accessible_size = read_number(fd, "mem_info_vis_vram_total");
        answer.sizes.gtt_size = read_number(fd, "mem_info_gtt_total");
        break;
    case AMDGPU_INFO_DEV_INFO:
        answer.device.device_id = read_number(fd, "device");
        answer.device.pci_rev = read_number(fd, "revision");
        break;
    case AMDGPU_INFO_VBIOS:
        read_text(fd, "vbios_version", (char *)answer.vbios.vbios_pn, sizeof answer.vbios.vbios_pn);
        break;
    default:
        return -EINVAL;
    }
    memcpy((void *)(uintptr_t)request->return_pointer, &answer,
           request->return_size < sizeof answer ? request->return_size : sizeof answer);
    return 0;
}

int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor, amdgpu_device_handle *device)
{
    *major = 3;
    *minor = 64;
    *device = (amdgpu_device_handle)(intptr_t)(fd + 1);
    return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle device)
{
    (void)device;
    return 0;
}

const char *amdgpu_get_marketing_name(amdgpu_device_handle device)
{
    static _Thread_local char name[64];
    read_text((int)(intptr_t)device - 1, "product_name", name, sizeof name);
    return name[0] ? name : "AMD Radeon Graphics";
}
