/* Works, and prints all that starting twice could change. rank SECONDS [STATUS] */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#ifdef OWN_SANITIZER_OPTIONS
const char *__asan_default_options(void) { return "detect_leaks=0"; }
#endif

__attribute__((constructor)) static void announce(void) { dprintf(1, "constructed\n"); }

FRAME static void work(double seconds) { BURN(seconds); }

int main(int argc, char **argv) {
    char name[16];
    prctl(PR_GET_NAME, name);
    int has_child = waitpid(-1, NULL, WNOHANG) != -1 || errno != ECHILD;
    int ignores = signal(SIGPIPE, SIG_DFL) == SIG_IGN;
    dprintf(1, "%s as %s: child %d, ignores %d, next descriptor %d\n", name, argv[0], has_child,
            ignores, dup(1));
    work(argc > 1 ? atof(argv[1]) : 0);
    return argc > 2 ? atoi(argv[2]) : 0;
}
