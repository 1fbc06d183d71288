/* A thread that takes every signal with sigwait and its kin gets those that were sent, and no other. */
#include <semaphore.h>

#include "../hazard.h"

static const int sent[] = {SIGURG, SIGUSR1, SIGURG, SIGPROF, SIGURG, SIGTERM};
static sem_t taken;

static void *take_signals(void *unused) {
    sigset_t all = all_signals();
    struct timespec none = {0, 0}, long_enough = {100, 0};
    for (int i = 0; i < COUNT(sent); i++) {
        siginfo_t info = {.si_code = SI_USER, .si_pid = getpid()};
        if (i < 2) {
            CHECK(sigwait(&all, &info.si_signo) == 0);
        } else if (i < 4) {
            CHECK(sigwaitinfo(&all, &info) > 0);
        } else {
            CHECK(sigtimedwait(&all, &info, &long_enough) > 0);
        }
        CHECK(info.si_signo == sent[i] && info.si_code == SI_USER && info.si_pid == getpid());
        FOR_SECONDS(0.01) {
            SPIN(2000);
            CHECK(sigtimedwait(&all, &info, &none) == -1 && errno == EAGAIN);
        }
        sem_post(&taken);
    }
    sampled(__func__);
    return unused;
}

int main(void) {
    change_mask(SIG_BLOCK, all_signals());
    sem_init(&taken, 0, 0);
    pthread_t taker = start_thread(take_signals, NULL);
    for (int i = 0; i < COUNT(sent); i++) {
        CHECK(kill(getpid(), sent[i]) == 0 && sem_wait(&taken) == 0);
    }
    join(taker);
    WORK();
}
