/* Loads each module for its private use, as Python does, and runs the `main` of the last one. */
#include "phases.h"

#include <dlfcn.h>

int main(int argc, char **argv) {
    void *module = NULL;
    for (int n = 1; n < argc - 1; n++)
        CHECK((module = dlopen(argv[n], RTLD_NOW | RTLD_LOCAL)));
    int (*run)(int, char **) = (int (*)(int, char **))dlsym(module, "main");
    return run(2, argv + argc - 2);
}
