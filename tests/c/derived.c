/* Reads the event `answer`, which SMITAP_DEFINITIONS defines, directly and from a sampler. */
#include <inttypes.h>
#include <stdio.h>

#include "smitap.h"

int main(void)
{
    const char *name = "answer";
    smitap *node;
    smitap_set *set;
    smitap_sampler *sampler;
    int64_t direct, sampled;
    if (smitap_open(NULL, &node) || smitap_set_create(node, &name, 1, &set) || smitap_set_start(set) ||
        smitap_set_read(set, &direct, NULL, 1) || smitap_sampler_start(node, &name, 1, 10000000, &sampler) ||
        smitap_sampler_latest(sampler, &sampled, NULL, 1, NULL))
        return 1;
    printf("%" PRId64 " %" PRId64 "\n", direct, sampled);
    smitap_sampler_stop(sampler);
    smitap_set_destroy(set);
    smitap_close(node);
    return 0;
}
