/* Handles every signal. It must get each one that it sends, and no other. */
#include "../hazard.h"

static volatile int calls[NSIG];

static void count(int signal, siginfo_t *info, void *context) {
    CHECK(info->si_signo == signal && info->si_code == SI_QUEUE && info->si_int == 100 + signal);
    CHECK(is_blocked(signal) && is_blocked(SIGURG));
    CHECK(!sigismember(&((ucontext_t *)context)->uc_sigmask, SIGURG));
    calls[signal]++;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = count, .sa_flags = SA_SIGINFO};
    action.sa_mask = all_signals();
    for (int signal = 1; signal <= SIGRTMAX; signal++) {
        CHECK((sigaction(signal, &action, NULL) == 0) == is_catchable(signal));
    }
    WORK();
    for (int signal = 1; signal <= SIGRTMAX; signal++) {
        if (is_catchable(signal)) {
            struct sigaction kept;
            CHECK(sigaction(signal, NULL, &kept) == 0 && kept.sa_sigaction == count);
            CHECK((kept.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESTART)) == SA_SIGINFO);
            CHECK(sigismember(&kept.sa_mask, SIGURG) && calls[signal] == 0);
            CHECK(sigqueue(getpid(), signal, (union sigval){100 + signal}) == 0);
            CHECK(calls[signal] == 1 && !is_blocked(SIGURG));
        }
    }
    WORK();
}
