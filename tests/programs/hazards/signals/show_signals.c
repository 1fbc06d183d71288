/* Prints what it inherited: signals that are blocked, ignored or pending, and an alternate stack. */
#include "../hazard.h"

int main(void) {
    sigset_t pending;
    stack_t stack;
    CHECK(sigpending(&pending) == 0 && sigaltstack(NULL, &stack) == 0);
    for (int signal = 1; signal <= SIGSYS; signal++) {
        struct sigaction action;
        CHECK(sigaction(signal, NULL, &action) == 0);
        if (is_blocked(signal) || action.sa_handler != SIG_DFL || sigismember(&pending, signal)) {
            say("%d: blocked %d, ignored %d, pending %d; ", signal, is_blocked(signal),
                action.sa_handler == SIG_IGN, sigismember(&pending, signal));
        }
    }
    say("stack flags %d\n", stack.ss_flags);
}
