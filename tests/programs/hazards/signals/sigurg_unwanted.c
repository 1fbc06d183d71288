/* A SIGURG that the program ignores or blocks must not reach it, nor fail a call that restarts. */
#include "../hazard.h"

static void never(int signal) { CHECK(0); }

static void wait_through_signals(void) {
    pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < 20; i++) {
            kill(getppid(), SIGURG);
            usleep(1000);
        }
        _exit(0);
    }
    CHECK(status_of(child) == 0);
}

int main(void) {
    WORK();
    wait_through_signals();
    handle(SIGURG, SIG_IGN, 0);
    wait_through_signals();
    handle(SIGURG, never, SA_RESTART);
    change_mask(SIG_BLOCK, only(SIGURG));
    wait_through_signals();
}
