/* With PLUGIN, a plugin that holds the static library and leaves a sampler running. Without, a program that loads and
 * unloads that plugin. */
#include <dlfcn.h>
#include <stddef.h>

#ifdef PLUGIN
#include <smitap.h>

static smitap_sampler *sampler;

int start(void) {
    const char *name = "power";
    smitap *node;
    return smitap_open(NULL, &node) || smitap_sampler_start(node, &name, 1, 1000000, &sampler);
}

int await_a_frame(void) { return smitap_sampler_wait(sampler, SMITAP_LATEST, UINT64_MAX); }
#else
int main(int argc, char **argv) {
    void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!plugin || dlsym(plugin, "smitap_open")) return 2;
    int (*start)(void) = dlsym(plugin, "start"), (*await_a_frame)(void) = dlsym(plugin, "await_a_frame");
    return start() || dlclose(plugin) || await_a_frame();
}
#endif
