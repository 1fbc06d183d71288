/* A signalfd for every signal delivers those that were sent, and no other. */
#include <sys/signalfd.h>

#include "../hazard.h"

static int signals;

static int next_signal(void) {
    struct signalfd_siginfo info;
    return read(signals, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

FRAME static void see_nothing(void) {
    FOR_SECONDS(WORK_SECONDS) {
        SPIN(2000);
        CHECK(next_signal() == 0 && errno == EAGAIN);
    }
    sampled(__func__);
}

int main(void) {
    sigset_t all = all_signals();
    change_mask(SIG_BLOCK, all);
    signals = signalfd(-1, &all, SFD_NONBLOCK);
    see_nothing();
    CHECK(raise(SIGUSR1) == 0 && next_signal() == SIGUSR1);
    CHECK(raise(SIGURG) == 0 && next_signal() == SIGURG);
    CHECK(kill(getpid(), SIGURG) == 0 && next_signal() == SIGURG);
    see_nothing();
    WORK();
}
