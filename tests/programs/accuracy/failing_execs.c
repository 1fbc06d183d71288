/* Spends its time in execs that fail, with SIGURG blocked, and then computes for 0.05 s. Each such
   exec settles the thread and restarts its timer. */
#include <signal.h>
#include <unistd.h>

#include "burn.h"

FRAME static void afterwards(void) { BURN(0.05); }

int main(int argc, char **argv) {
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    sigprocmask(SIG_BLOCK, &urgent, NULL);
    while (thread_cpu_seconds() < 0.2) {
        execv("/no/such/program", argv);
    }
    afterwards();
    return 0;
}
