/* Loads and unloads libraries from several threads. Usage: dlopen_storm LIBRARY LIBRARY */
#include "plugin.h"

static void *storm(void *path) {
    FOR_SECONDS(0.06) { run_and_unload(dlopen(path, RTLD_LAZY), 0); }
    spent(0.06, __func__);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++) {
        threads[i] = start_thread(storm, argv[1 + i % 2]);
    }
    for (int i = 0; i < COUNT(threads); i++) {
        join(threads[i]);
    }
    CHECK(dlopen(argv[1], RTLD_LAZY | RTLD_NOLOAD) == NULL);
    sampled("storm;dlopen");
    sampled("storm;dlclose");
}
