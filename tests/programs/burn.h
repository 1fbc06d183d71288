/* Known amounts of CPU time in known functions, for test programs in C and C++. */
#ifndef BURN_H
#define BURN_H

#include <time.h>

/* Marks a function that keeps its name and its frame under any optimisation. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double thread_cpu_seconds(void) { return seconds_on(CLOCK_THREAD_CPUTIME_ID); }

/* Whether the thread's CPU clock is short of `until`. Reading that clock lets a busy kernel preempt
   the thread between ticks, which hides it from them, so the wall clock says when to look. */
static inline int is_before(double until, double *next_look) {
    double now = seconds_on(CLOCK_MONOTONIC);
    if (now >= *next_look) {
        *next_look = now + (until - thread_cpu_seconds());
    }
    return now < *next_look;
}

/* Repeats a statement for this much of the thread's CPU time. */
#define FOR_SECONDS(seconds)                                                   \
    for (double for_until = thread_cpu_seconds() + (seconds), for_look = 0;    \
         is_before(for_until, &for_look);)

/* Computes for some nanoseconds a step, with no call and no use of the stack. */
#define SPIN(steps)                                                            \
    do {                                                                       \
        unsigned long spin_state = 1;                                          \
        for (long spin_left = (steps); spin_left > 0; spin_left--) {           \
            spin_state = spin_state * spin_state + 1;                          \
            __asm__ volatile("" : "+r"(spin_state));                           \
        }                                                                      \
    } while (0)

/* Spends this much of the thread's CPU time. It is a macro so that the time is the calling
   function's own, with no inlined frame in between. */
#define BURN(seconds)                                                          \
    do {                                                                       \
        FOR_SECONDS(seconds) { SPIN(100000); }                                 \
    } while (0)

#endif
