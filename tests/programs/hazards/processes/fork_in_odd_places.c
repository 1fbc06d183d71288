/* Forks from a thread, from a signal handler, and with fork handlers that compute and mask. */
#include "../hazard.h"

static sigset_t saved;
static volatile pid_t child = -1;

static void prepare(void) {
    sigset_t all = all_signals();
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    BURN(0.005);
}

static void resume(void) {
    BURN(0.005);
    CHECK(is_blocked(SIGURG));
    change_mask(SIG_SETMASK, saved);
}

static void fork_here(int signal) { child = fork(); }

static void *fork_and_return(void *unused) {
    CHECK(raise(SIGUSR1) == 0 && !is_blocked(SIGURG));
    if (child == 0) {
        WORK();
        in_thread(worker);
    } else {
        CHECK(status_of(child) == 0);
    }
    return unused;
}

int main(void) {
    pthread_atfork(prepare, resume, resume);
    handle(SIGUSR1, fork_here, 0);
    in_thread(fork_and_return);
    WORK();
}
