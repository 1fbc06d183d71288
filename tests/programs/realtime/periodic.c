/* Computes for 0.1 s in all, in short bursts just after a tick, so that the ticks never find it
   running. */
#include "burn.h"

FRAME static void compute(void) { FOR_SECONDS(0.0007) SPIN(10000); }

int main(void) {
    const long cycle_ns = 20000000;
    for (int round = 0; round < 150; round++) {
        struct timespec wake;
        clock_gettime(CLOCK_MONOTONIC, &wake);
        wake.tv_nsec += cycle_ns - wake.tv_nsec % cycle_ns + 700000;
        wake.tv_sec += wake.tv_nsec / 1000000000;
        wake.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
        compute();
    }
}
