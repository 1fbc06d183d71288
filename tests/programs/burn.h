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

static inline double thread_cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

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
        double burn_until = thread_cpu_seconds() + (seconds);                  \
        do {                                                                   \
            SPIN(100000);                                                      \
        } while (thread_cpu_seconds() < burn_until);                           \
    } while (0)

#endif
