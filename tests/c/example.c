/* Surrounds a fragment of C from the docs, named by EXAMPLE, with what the text around it takes as given. */
#include <stdio.h>
#include <stdlib.h>

#include "smitap.h"

#define use(time_ns, values, statuses) printf("%lld\n", (long long)(values)[0])
#define report(microwatts) printf("%lld\n", (long long)(microwatts))

int main(void) {
    const char *given[] = {"power"};
    smitap *node;
    smitap_sampler *sampler;
    int64_t values[1];
    uint8_t statuses[1], table[4096];
    uint64_t next = 1, time_ns;
    size_t count = 1;
    FILE *file = fopen("/sys/class/drm/card1/device/gpu_metrics", "rb");
    if (!file || smitap_open(NULL, &node) || smitap_sampler_start(node, given, 1, 1000000, &sampler)) return 1;
    size_t size = fread(table, 1, sizeof table, file);
    {
#include EXAMPLE
    }
    return 0;
}
