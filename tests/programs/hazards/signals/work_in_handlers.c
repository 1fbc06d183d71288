/* Computes inside handlers that block everything. The stacks go on through the signal frames. */
#include "../hazard.h"

FRAME static void inner_handler(int signal) { work(); }

FRAME static void outer_handler(int signal) {
    change_mask(SIG_UNBLOCK, only(SIGUSR2));
    raise(SIGUSR2);
}

FRAME static void urgent_handler(int signal) { work(); }

int main(void) {
    struct sigaction action = {.sa_handler = outer_handler, .sa_mask = all_signals()};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    action.sa_handler = inner_handler;
    CHECK(sigaction(SIGUSR2, &action, NULL) == 0);
    handle(SIGURG, urgent_handler, 0);
    CHECK(raise(SIGUSR1) == 0 && raise(SIGURG) == 0);
    spent(WORK_SECONDS, "main;outer_handler;inner_handler;work");
    spent(WORK_SECONDS, "main;urgent_handler;work");
}
