/* A SIGURG that the program ignores or blocks must not interrupt its sleep. */
#include "../hazard.h"

static void never(int signal) { CHECK(0); }

static void sleep_through_signals(void) {
    pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < 20; i++) {
            kill(getppid(), SIGURG);
            usleep(1000);
        }
        _exit(0);
    }
    int status;
    while (waitpid(child, &status, WNOHANG) == 0) {
        CHECK(usleep(5000) == 0);
    }
    CHECK(status == 0);
}

int main(void) {
    WORK();
    sleep_through_signals();
    handle(SIGURG, SIG_IGN, 0);
    sleep_through_signals();
    handle(SIGURG, never, 0);
    change_mask(SIG_BLOCK, only(SIGURG));
    sleep_through_signals();
}
