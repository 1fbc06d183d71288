/* Built with -pg. */
#include "../hazard.h"

int main(void) {
    struct itimerval timer;
    CHECK(getitimer(ITIMER_PROF, &timer) == 0 && timerisset(&timer.it_interval));
    for (int round = 0; round < 5; round++) {
        WORK();
    }
}
