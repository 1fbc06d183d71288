/* Sets up a state as a shell or batch system might and runs a command in it; or, with no command,
   checks that it has that state. */
#include <sys/stat.h>

#include "../hazard.h"

static int set_up_and_run(char **command) {
    handle(SIGPIPE, SIG_IGN, 0);
    handle(SIGCHLD, SIG_IGN, 0);
    handle(SIGURG, SIG_IGN, 0);
    change_mask(SIG_BLOCK, only(SIGURG));
    change_mask(SIG_BLOCK, only(SIGUSR1));
    raise(SIGUSR1);
    umask(027);
    alarm(1000);
    CHECK(dup2(STDIN_FILENO, 7) == 7 && close(STDIN_FILENO) == 0);
    return execv(command[0], command);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        return set_up_and_run(argv + 1);
    }
    CHECK(fcntl(STDIN_FILENO, F_GETFD) == -1 && fcntl(7, F_GETFD) == 0);
    WANDER();
    sigset_t pending;
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1));
    CHECK(is_blocked(SIGURG) && is_blocked(SIGUSR1) && !is_blocked(SIGPIPE));
    CHECK(signal(SIGPIPE, SIG_DFL) == SIG_IGN && signal(SIGCHLD, SIG_DFL) == SIG_IGN);
    CHECK(signal(SIGURG, SIG_DFL) == SIG_IGN && signal(SIGSEGV, SIG_DFL) == SIG_DFL);
    CHECK(umask(0) == 027 && alarm(0) > 0 && open("/dev/null", O_RDONLY) == STDIN_FILENO);
}
