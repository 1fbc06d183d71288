/* Blocks every signal. It must read back that mask, and pass it on, and still be sampled. */
#include "../hazard.h"

static void *work_blocked(void *unused) {
    WORK();
    sigset_t pending;
    CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
    for (int signal = 1; signal <= SIGRTMAX; signal++) {
        CHECK(is_blocked(signal) == is_catchable(signal));
    }
    return unused;
}

static void *see_unblocked(void *unused) {
    CHECK(!is_blocked(SIGURG));
    return unused;
}

static void in_thread_with_mask(void *(*function)(void *), sigset_t mask) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setsigmask_np(&attributes, &mask) == 0);
    CHECK(pthread_create(&thread, &attributes, function, NULL) == 0);
    join(thread);
}

int main(void) {
    /* One set serves as both new and old mask, as it does in many programs. */
    sigset_t mask = all_signals(), *volatile old = &mask;
    CHECK(sigprocmask(SIG_SETMASK, &mask, old) == 0 && sigisemptyset(old));
    work_blocked(NULL);
    in_thread(work_blocked);
    in_child(work_blocked);
    in_thread_with_mask(see_unblocked, only(SIGUSR1));
    change_mask(SIG_UNBLOCK, all_signals());
    see_unblocked(NULL);
    in_thread_with_mask(work_blocked, all_signals());
}
