/* A pending cancellation acts only at the program's own cancellation points, wrapped ones included. */
#include "../hazard.h"

static int steps;

static void *nothing(void *unused) { return unused; }
static void step(void *unused) { steps++; }

static void *carry_on(void *unused) {
    pthread_cancel(pthread_self());
    wander(2 * WORK_SECONDS);
    change_mask(SIG_BLOCK, all_signals());
    pthread_detach(start_thread(nothing, NULL));
    CHECK(execl("/no/such/program", "x", NULL) == -1);
    step(NULL);
    pthread_testcancel();
    return unused;
}

static void *wait_for_ever(void *call) {
    sigset_t unsent = only(SIGUSR1);
    int signal;
    pthread_cleanup_push(step, NULL);
    switch ((intptr_t)call) {
    case 0:
        sigwait(&unsent, &signal);
        break;
    case 1:
        sigwaitinfo(&unsent, NULL);
        break;
    case 2:
        sigsuspend(&unsent);
        break;
    case 3:
        sleep(1000);
        break;
    default:
        CHECK(system("exec sleep 1000") == 0);
    }
    pthread_cleanup_pop(0);
    return NULL;
}

int main(void) {
    CHECK(join(start_thread(carry_on, NULL)) == PTHREAD_CANCELED && steps == 1);
    spent(2 * WORK_SECONDS, "carry_on;wander");
    for (intptr_t call = 0; call < 5; call++) {
        pthread_t thread = start_thread(wait_for_ever, (void *)call);
        usleep(call % 2 ? 0 : 20000);
        CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED);
    }
    CHECK(steps == 6);
}
