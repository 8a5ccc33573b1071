/* A project that knows smitap only as installed. It frees all that it makes, so valgrind must find nothing. */
#include <smitap.h>
#include <stdio.h>

int main(void) {
    const char *names[] = {"power:device=0", "temperature:device=1"};
    int64_t direct[2], sampled[2];
    smitap_options options = SMITAP_OPTIONS_INIT;
    smitap *node;
    smitap_list *list;
    smitap_set *set;
    smitap_sampler *sampler;
    smitap_event *event;
    if (smitap_open(&options, &node) || smitap_list_create(node, &list) ||
        smitap_set_create(node, names, 2, &set) || smitap_set_start(set) ||
        smitap_set_read(set, direct, NULL, 2) || smitap_set_event(set, 0, &event) ||
        smitap_sampler_start(node, names, 2, 1000000000, &sampler) ||
        smitap_sampler_latest(sampler, sampled, NULL, 2, NULL) > SMITAP_PARTIAL) {
        fprintf(stderr, "%s\n", smitap_last_error());
        return 1;
    }
    printf("%s is %lld %s\n", event->full_name, (long long)direct[0], event->unit);
    smitap_close(node);
    smitap_event_free(event);
    smitap_list_destroy(list);
    smitap_set_destroy(set);
    smitap_sampler_stop(sampler);
    return 0;
}
