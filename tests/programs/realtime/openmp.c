/* The first thread waits for a slow one at a barrier, then at the end of a region. */
#include "burn.h"
#include "timed.h"
#include <omp.h>
#include <unistd.h>

FRAME static void at_a_barrier(void) {
#pragma omp barrier
}

FRAME static void at_the_end(void) {
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) usleep(300000);
}

int main(void) {
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        TIMED(at_a_barrier);
    } else {
        usleep(300000);
#pragma omp barrier
    }
    TIMED(at_the_end);
    usleep(300000);
}
