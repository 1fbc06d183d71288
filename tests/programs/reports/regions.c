/* One region that two paths open, for three quarters and a quarter of its time; then one in which
   thread 1 works alone while thread 0 waits. */
#include <omp.h>

#include "burn.h"

FRAME static void sweep(double seconds) {
#pragma omp parallel num_threads(2) /* the sweep */
    BURN(seconds);
}

FRAME static void coarse(void) { sweep(0.05); }

FRAME static void fine(void) { sweep(0.15); }

FRAME static void alone(void) { BURN(0.2); }

int main(void) {
    coarse();
    fine();
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) {
        alone();
        SPIN(1); /* Keeps the region's frame on the stack. */
    }
    return 0;
}
