/* Computes on ever new call paths until it is killed, and prints its CPU time as it goes. */
#include "../hazard.h"

int main(void) {
    for (int hundredths = 1;; hundredths++) {
        wander(0.01);
        say("%d\n", hundredths);
    }
}
