/* Loads a library by a relative path, in a namespace, with deep binding, and from memory alone.
   Usage: loaded_oddly LIBRARY */
#include <sys/sendfile.h>

#include "plugin.h"

static void *by_relative_path(char *path) {
    char relative[100];
    snprintf(relative, sizeof relative, "./%s", basename(path));
    CHECK(chdir(strndupa(path, basename(path) - path)) == 0);
    void *library = dlopen(relative, RTLD_NOW);
    CHECK(chdir("/") == 0);
    return library;
}

FRAME static void from_memory(const char *path) {
    char name[40];
    int copy = memfd_create("plugin", 0);
    CHECK(sendfile(copy, open(path, O_RDONLY), NULL, 1 << 30) > 0);
    snprintf(name, sizeof name, "/proc/self/fd/%d", copy);
    void *library = dlopen(name, RTLD_NOW);
    close(copy);
    run_and_unload(library, WORK_SECONDS);
    spent(WORK_SECONDS, __func__);
}

FRAME static void from_a_file(void *library) { run_and_unload(library, WORK_SECONDS); }

int main(int argc, char **argv) {
    from_a_file(by_relative_path(argv[1]));
    from_a_file(dlmopen(LM_ID_NEWLM, argv[1], RTLD_NOW));
    from_a_file(dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND));
    spent(3 * WORK_SECONDS, "from_a_file;in_plugin");
    from_memory(argv[1]);
}
