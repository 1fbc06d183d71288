/* Prints how long a call really took, so that a test holds on a loaded machine. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline double wall_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#define TIMED(function)                                                        \
    do {                                                                       \
        double start = wall_seconds();                                         \
        function();                                                            \
        printf("%s %f\n", #function, wall_seconds() - start);                  \
    } while (0)

#define CHECK(condition)                                                       \
    do {                                                                       \
        if (!(condition)) {                                                    \
            perror(#condition);                                                \
            abort();                                                           \
        }                                                                      \
    } while (0)
