/* Hides the folders of its preloaded libraries behind an empty file system, as a private /tmp does,
   or removes the libraries, as a cleaner of /tmp does. Then it starts children in each way.
   Usage: runtime_hidden mount|remove */
#include <libgen.h>
#include <spawn.h>
#include <sys/mount.h>

#include "../hazard.h"

int main(int argc, char **argv) {
    if (strcmp(argv[1], "child") == 0) {
        worker(NULL);
        return 0;
    }
    char *list = strdup(getenv("LD_PRELOAD") ?: "");
    for (char *library = strtok(list, ":"); library; library = strtok(NULL, ":")) {
        if (strcmp(argv[1], "mount") == 0) {
            CHECK(mount("none", dirname(library), "tmpfs", 0, NULL) == 0);
        } else {
            CHECK(unlink(library) == 0);
        }
    }
    char *arguments[] = {argv[0], "child", NULL};
    pid_t child;
    CHECK(setenv("PROGRAM", argv[0], 1) == 0 && system("\"$PROGRAM\" child") == 0);
    CHECK(posix_spawn(&child, argv[0], NULL, NULL, arguments, environ) == 0);
    CHECK(status_of(child) == 0);
    return execv(argv[0], arguments);
}
