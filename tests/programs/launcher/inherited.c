/* Prints what a process inherits besides its environment. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

int main(int argc, char **argv) {
    for (int index = 0; index < argc; index++)
        printf("argument <%s>\n", argv[index]);
    for (int descriptor = 0; descriptor < 32; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0)
            printf("open %d\n", descriptor);
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        if (sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            printf("ignored %d\n", signal);
        if (sigismember(&mask, signal))
            printf("blocked %d\n", signal);
    }
    printf("umask %o\n", umask(0));
    return 0;
}
