/* The System V and BSD calls for masks and dispositions, which libc implements internally. */
#include "../hazard.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static volatile int calls;
static void count(int signal) { calls++; }

FRAME static void held(void) { WORK(); }
FRAME static void ignored(void) { WORK(); }
FRAME static void handled(void) { WORK(); }

int main(void) {
    CHECK(sighold(SIGURG) == 0 && is_blocked(SIGURG));
    held();
    CHECK(sigrelse(SIGURG) == 0 && !is_blocked(SIGURG));

    int old = sigblock(~0);
    CHECK(is_blocked(SIGURG));
    held();
    CHECK(sigsetmask(old) & 1 << (SIGURG - 1));

    CHECK(sigignore(SIGURG) == 0);
    ignored();
    CHECK(sigset(SIGURG, SIG_HOLD) == SIG_IGN && sigset(SIGURG, count) == SIG_HOLD);
    CHECK(siginterrupt(SIGURG, 1) == 0);
    CHECK(sysv_signal(SIGURG, count) == count);
    handled();
    CHECK(calls == 0 && raise(SIGURG) == 0 && calls == 1);
    CHECK(ssignal(SIGURG, SIG_DFL) == SIG_DFL);
    handled();
}
