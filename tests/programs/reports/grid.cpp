// Time in known loops and lines: three quarters in `relax`, and the rest under a recursion.
#include <cstdio>
#include <map>
#include <string>

#include "burn.h"

static inline __attribute__((always_inline)) unsigned long mix(unsigned long state, long rounds) {
    for (long round = 0; round < rounds; round++) { // inner loop
        state = state * state + 1;                  // hot line
        __asm__ volatile("" : "+r"(state));
    }
    return state;
}

template <typename Table> struct Grid {
    FRAME static unsigned long relax(double seconds, long rounds) {
        unsigned long state = 1;
        double until = thread_cpu_seconds() + seconds;
        while (thread_cpu_seconds() < until) { // outer loop
            state = mix(state, rounds);        // inlined call
        }
        return state;
    }
};

FRAME void descend(int levels) {
    if (levels > 0) {
        descend(levels - 1); // recursive call
    } else {
        BURN(0.1);
    }
}

int main(int argc, char **) {
    unsigned long state = Grid<std::map<std::string, long>>::relax(0.3, 100000L * argc);
    descend(5);
    return state == 2;
}
