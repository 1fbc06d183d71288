/* Its children, started in every way, print the mask and dispositions that it set.
   Usage: children_inherit PROGRAM..., where each is a build of show_signals.c. */
#include <spawn.h>

#include "../hazard.h"

static void nothing(int signal) {}

static void start_in_every_way(char *program) {
    char *arguments[] = {program, NULL};
    pid_t child = fork();
    if (child == 0) {
        CHECK(execv(program, arguments) == 0);
    }
    CHECK(status_of(child) == 0);
    if ((child = vfork()) == 0) {
        execv(program, arguments);
        _exit(1);
    }
    CHECK(status_of(child) == 0);
    CHECK(posix_spawn(&child, program, NULL, NULL, arguments, environ) == 0);
    CHECK(status_of(child) == 0);

    posix_spawnattr_t attributes;
    sigset_t urgent = only(SIGURG), other = only(SIGUSR2);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &urgent);
    posix_spawnattr_setsigmask(&attributes, is_blocked(SIGURG) ? &other : &urgent);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    CHECK(posix_spawn(&child, program, NULL, &attributes, arguments, environ) == 0);
    CHECK(status_of(child) == 0);

    CHECK(system(program) == 0);
    CHECK(pclose(popen(program, "w")) == 0);
}

int main(int argc, char **argv) {
    const sighandler_t dispositions[] = {SIG_DFL, SIG_IGN, nothing};
    for (int i = 0; i < COUNT(dispositions); i++) {
        handle(SIGURG, dispositions[i], 0);
        handle(SIGUSR1, dispositions[i], 0);
        change_mask(i == 1 ? SIG_BLOCK : SIG_UNBLOCK, only(SIGURG));
        for (int program = 1; program < argc; program++) {
            say("state %d, program %d\n", i, program);
            start_in_every_way(argv[program]);
        }
    }
    CHECK(argc > 1);
    WORK();
}
