// Loads libplugin.so and runs it, after doing to its file what the argument says.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

int main(int count, char **arguments) {
    const char *action = count > 1 ? arguments[1] : "";
    char path[4096];
    int memory = -1;
    if (strncmp(action, "memory", 6) == 0) {
        memory = memfd_create("plugin", 0);
        sendfile(memory, open("libplugin.so", O_RDONLY), NULL, 1 << 20);
        snprintf(path, sizeof path, "/proc/self/fd/%d", memory);
    } else {
        if (!realpath("libplugin.so", path)) {
            return 1;
        }
    }
    void (*entry)(void) = (void (*)(void))dlsym(dlopen(path, RTLD_NOW), "entry");
    if (strcmp(action, "memory-closed") == 0) {
        close(memory);
    } else if (strcmp(action, "rename") == 0) {
        rename("libplugin.so", "libplugin.so.old");
    }
    if (memory < 0) {
        rename("new.so", "libplugin.so");
    }
    entry();
    return 0;
}
