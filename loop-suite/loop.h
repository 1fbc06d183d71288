/* The loops that the programs share. Each program prints what its profile must show:
 *
 *     seconds S A;B    S seconds of CPU time were spent in B, called directly or not from A
 *     threads N        N more threads took samples
 *     ranks N          the job has N ranks
 */
#ifndef LOOP_H
#define LOOP_H

#include <stdio.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Computes for a fixed CPU time, so that the answer holds on any machine and under any load.
   Reading the CPU clock often would hide the thread from the ticks of a busy kernel. */
static inline void spin(double seconds) {
    double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + seconds;
    volatile double sum = 0;
    for (double left = seconds; left > 0; left = end - seconds_on(CLOCK_THREAD_CPUTIME_ID)) {
        double next_look = seconds_on(CLOCK_MONOTONIC) + left;
        while (seconds_on(CLOCK_MONOTONIC) < next_look) {
            for (int step = 0; step < 100000; step++) {
                sum = sum + step;
            }
        }
    }
}

static inline void expect_seconds(double seconds, const char *caller, const char *function) {
    printf("seconds %g %s;%s\n", seconds, caller, function);
    fflush(stdout);
}

static inline void expect_count(const char *what, int count) {
    printf("%s %d\n", what, count);
    fflush(stdout);
}

NOINLINE void long_loop(const char *caller) {
    spin(0.15);
    expect_seconds(0.15, caller, "long_loop");
}

NOINLINE void short_loop(const char *caller) {
    spin(0.05);
    expect_seconds(0.05, caller, "short_loop");
}

#endif
