/* Has no OpenMP of its own. Loads two plug-ins privately, each with its own copy of the runtime, and
   then unloads the first again and again while its worker spins in the closing barrier. */
#include <assert.h>
#include <dlfcn.h>

#include "burn.h"

FRAME static void call(const char *path, double seconds) {
    void *plugin = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    assert(plugin);
    int threads = ((int (*)(double))dlsym(plugin, "run"))(seconds);
    assert(threads == 2);
    dlclose(plugin);
}

FRAME static void first(const char *path) { call(path, 0.06); }

FRAME static void second(const char *path) { call(path, 0.12); }

int main(int count, char **arguments) {
    assert(count == 5);
    /* A runtime cannot be unloaded once it has threads. */
    for (int i = 3; i < 5; i++) {
        void *runtime = dlopen(arguments[i], RTLD_LAZY | RTLD_LOCAL);
        assert(runtime);
    }
    first(arguments[1]);
    second(arguments[2]);
    for (int round = 0; round < 200; round++) call(arguments[1], 0);
    return 0;
}
