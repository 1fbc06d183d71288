#include <omp.h>

#include "burn.h"

FRAME static void plugin_work(double seconds) { BURN(seconds); }

/* A region that another copy of the runtime ran would seem to have one thread. */
int run(double seconds) {
    int threads = 0;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) {
        threads = omp_get_num_threads();
        if (seconds > 0) plugin_work(seconds);
    }
    return threads;
}
