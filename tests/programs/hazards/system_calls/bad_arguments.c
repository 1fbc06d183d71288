/* The calls that a profiler wraps must fail as they do alone, and change nothing when they do. */
#include <spawn.h>
#include <sys/signalfd.h>

#include "../hazard.h"

#define SHOW(call)                                                                                 \
    do {                                                                                           \
        errno = 0;                                                                                 \
        long result = (long)(call);                                                                \
        say("%s gives %ld, errno %d\n", #call, result, result == -1 ? errno : 0);                  \
    } while (0)

int main(int argc, char **argv) {
    sigset_t all = all_signals(), old;
    struct sigaction ignore = {.sa_handler = SIG_IGN};
    struct timespec negative = {-1, 0};
    stack_t tiny = {.ss_sp = map_stack(4096), .ss_size = 16};
    stack_t odd = {.ss_sp = map_stack(1 << 16), .ss_size = 1 << 16, .ss_flags = 0x40};
    pid_t child;

    SHOW(sigprocmask(99, &all, NULL));
    SHOW(pthread_sigmask(99, &all, NULL));
    SHOW(sigprocmask(99, NULL, &old));
    SHOW(sigprocmask(SIG_SETMASK, NULL, NULL));
    SHOW(is_blocked(SIGURG));
    SHOW(sigaction(SIGKILL, &ignore, NULL));
    SHOW(sigaction(0, &ignore, NULL));
    SHOW(sigaction(-1, NULL, &ignore));
    SHOW(sigaction(1000, NULL, &ignore));
    SHOW(sigaction(SIGURG, NULL, NULL));
    SHOW(signal(SIGURG, SIG_ERR));
    SHOW(signal(1000, SIG_IGN));
    SHOW(sigaltstack(&tiny, NULL));
    SHOW(sigaltstack(&odd, NULL));
    SHOW(sigaltstack(NULL, &odd) + odd.ss_flags);
    SHOW(sigtimedwait(&all, NULL, &negative));
    SHOW(signalfd(STDOUT_FILENO, &all, 0));
    SHOW(posix_spawn(&child, "/no/such/program", NULL, NULL, argv, environ));
    SHOW(fexecve(-1, argv, environ));
    SHOW(execvp("", argv));
    SHOW(system(NULL));
    SHOW(popen("true", "no such mode"));
    WORK();
}
