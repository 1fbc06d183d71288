/* Starts programs with no environment. They see none but ours, and are measured. */
#include <spawn.h>

#include "../hazard.h"

int main(int argc, char **argv) {
    if (argc > 1) {
        for (char **entry = environ; *entry; entry++) {
            CHECK(strstr(*entry, "HPRUN_") == *entry || strstr(*entry, "LD_PRELOAD=") == *entry);
        }
        worker(NULL);
        return 0;
    }
    char *arguments[] = {argv[0], "child", NULL}, *empty[] = {NULL};
    pid_t child;
    CHECK(posix_spawn(&child, argv[0], NULL, NULL, arguments, empty) == 0 && status_of(child) == 0);
    if ((child = fork()) == 0) {
        return execve(argv[0], arguments, NULL);
    }
    CHECK(status_of(child) == 0);
    CHECK(clearenv() == 0 && environ == NULL);
    in_child(worker);
    CHECK(system("exit 4") == W_EXITCODE(4, 0) && environ == NULL);
    return execv(argv[0], arguments);
}
