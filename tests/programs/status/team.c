/* One thread of a team waits for a lock that the first, now at the closing barrier, has kept. */
#include <omp.h>
#include <stdio.h>

#include "burn.h"

static omp_lock_t lock;

FRAME static void update_total(void) { omp_set_lock(&lock); }

int main(void) {
    omp_init_lock(&lock);
    omp_set_lock(&lock);
    puts("ready");
    fflush(stdout);
#pragma omp parallel num_threads(3)
    if (omp_get_thread_num() == 2) {
        update_total();
    }
}
