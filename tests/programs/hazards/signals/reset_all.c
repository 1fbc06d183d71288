/* Ignores every signal, then resets each to its default. It must read back what it set. */
#include "../hazard.h"

static void set_all(sighandler_t old, sighandler_t new) {
    for (int number = 1; number <= SIGRTMAX; number++) {
        if (is_catchable(number)) {
            struct sigaction action;
            CHECK(signal(number, new) == old || number != SIGURG);
            CHECK(sigaction(number, NULL, &action) == 0 && action.sa_handler == new);
        }
    }
}

FRAME static void ignoring(void) { WORK(); }
FRAME static void by_default(void) { WORK(); }

int main(void) {
    struct sigaction first;
    CHECK(sigaction(SIGURG, NULL, &first) == 0);
    CHECK(first.sa_handler == SIG_DFL && first.sa_flags == 0 && !sigismember(&first.sa_mask, 1));
    set_all(SIG_DFL, SIG_IGN);
    ignoring();
    set_all(SIG_IGN, SIG_DFL);
    CHECK(raise(SIGURG) == 0);
    by_default();
}
