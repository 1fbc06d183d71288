// pause DEPTH SECONDS: reads the clock in a loop under DEPTH frames. A gap between two readings is
// an interruption. Prints the median gap in nanoseconds and the share of the time that gaps took.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// A longer gap is another process's turn on the CPU.
enum { SHORTEST_GAP_NS = 1000, LONGEST_GAP_NS = 1000000, MOST_GAPS = 1 << 20 };

static long gaps[MOST_GAPS], count, lost_ns, duration_ns;

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void watch(long nanoseconds) {
    count = lost_ns = 0;
    for (long last = now_ns(), end = last + nanoseconds; last < end && count < MOST_GAPS;) {
        long now = now_ns(), gap = now - last;
        if (gap > SHORTEST_GAP_NS && gap < LONGEST_GAP_NS) {
            gaps[count++] = gap;
            lost_ns += gap;
        }
        last = now;
    }
}

// Eight functions with frames of different sizes call each other, as a real stack's would.
#define STEP(name, next, words)                                                                    \
    static void next(int depth);                                                                   \
    __attribute__((noinline)) static void name(int depth) {                                        \
        volatile long frame[words];                                                                \
        frame[0] = depth;                                                                          \
        if (depth > 0) {                                                                           \
            next(depth - 1);                                                                       \
        } else {                                                                                   \
            watch(50000000); /* Lets every profiler finish starting. */                            \
            watch(duration_ns);                                                                    \
        }                                                                                          \
        frame[0]++;                                                                                \
    }
STEP(a, b, 1) STEP(b, c, 3) STEP(c, d, 5) STEP(d, e, 7)
STEP(e, f, 9) STEP(f, g, 2) STEP(g, h, 4) STEP(h, a, 12)

static int ascending(const void *left, const void *right) {
    return (int)(*(const long *)left - *(const long *)right);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    // The rest are _start, two in libc, main, the last step, watch, and clock_gettime's two.
    int steps = atoi(argv[1]) - 8;
    duration_ns = atof(argv[2]) * 1e9;
    a(steps);
    qsort(gaps, count, sizeof *gaps, ascending);
    // Weighted by length, since other interrupts are short but can outnumber the samples.
    long median = 0;
    for (long below_ns = gaps[0]; below_ns < lost_ns / 2;) below_ns += gaps[++median];
    printf("%ld %.6f\n", gaps[median], (double)lost_ns / duration_ns);
}
