/* Runs its own profiling timers, whose signals must keep coming and point into its own code. */
#include "../hazard.h"

static volatile int ticks[NSIG];
static void count(int signal) { ticks[signal]++; }

int main(void) {
    struct itimerval timer;
    CHECK(getitimer(ITIMER_PROF, &timer) == 0 && !timerisset(&timer.it_value));
    handle(SIGPROF, count, SA_RESTART);
    handle(SIGVTALRM, count, SA_RESTART);
    set_timer(ITIMER_PROF, 10000);
    set_timer(ITIMER_VIRTUAL, 10000);
    for (int round = 0; round < 4; round++) {
        WORK();
    }
    CHECK(ticks[SIGPROF] >= 4 && ticks[SIGPROF] <= 40);
    CHECK(ticks[SIGVTALRM] >= 4 && ticks[SIGVTALRM] <= 40);
}
