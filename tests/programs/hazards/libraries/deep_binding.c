/* Loads a library that binds to libc's pthread_create ahead of any other. Usage: deep_binding PLUGIN */
#include <dlfcn.h>

#include "../hazard.h"

int main(int argc, char **argv) {
    void *plugin = dlopen(argv[argc - 1], RTLD_NOW | RTLD_DEEPBIND);
    CHECK(plugin != NULL);
    ((void (*)(void))dlsym(plugin, "run"))();
    WORK();
}
