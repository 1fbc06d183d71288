/* Steps of a fixed CPU time, as in a balanced solver, of which two functions each take half.
   Usage: paced STEP_MILLISECONDS SECONDS */
#include <stdlib.h>

#include "burn.h"

FRAME static void first_half(double until) {
    FOR_SECONDS(until - thread_cpu_seconds()) { SPIN(5000); }
}

FRAME static void second_half(double until) {
    FOR_SECONDS(until - thread_cpu_seconds()) { SPIN(5000); }
}

int main(int argc, char **argv) {
    double step = atof(argv[1]) / 1000, seconds = atof(argv[2]);
    for (double until = 0; until < seconds;) {
        first_half(until += step / 2);
        second_half(until += step / 2);
    }
    return 0;
}
