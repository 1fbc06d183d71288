/* Loads a build of plugin.c. */
#include <dlfcn.h>

#include "../hazard.h"

typedef void Run(double seconds);

/* Returns where the library's function was. */
static inline Run *run_and_unload(void *library, double seconds) {
    CHECK(library != NULL);
    Run *run = (Run *)dlsym(library, "run");
    run(seconds);
    CHECK(dlclose(library) == 0);
    return run;
}
