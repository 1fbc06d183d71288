/* Three threads, of which two wait for the third in each phase but the last. */
#include <omp.h>
#include <unistd.h>

#include "burn.h"

FRAME static void read_input(void) { BURN(0.1); }

FRAME static void write_output(void) { BURN(0.05); }

FRAME static void straggler(void) { BURN(0.15); }

FRAME static void holder(void) { BURN(0.1); }

FRAME static void in_critical(void) { BURN(0.1); }

static int arrived;

static void arrive(void) { __atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST); }

static void await(int count) {
    while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < count) usleep(1000);
}

/* The thread that runs it stands in a barrier, and is not idle for all that. */
FRAME static void shared_task(void) { BURN(0.05); }

int main(void) {
    read_input();
    omp_lock_t lock;
    omp_init_lock(&lock);
#pragma omp parallel num_threads(3)
    {
        int is_slow = omp_get_thread_num() == 1;
        arrive();
        await(3);
        if (is_slow) straggler();
#pragma omp barrier
        if (is_slow) {
            omp_set_lock(&lock);
            arrive();
            await(6);
            holder();
        } else {
            await(4);
            arrive();
            omp_set_lock(&lock);
        }
        omp_unset_lock(&lock);
#pragma omp barrier
        if (!is_slow) {
            await(7);
            arrive();
        }
#pragma omp critical
        if (is_slow) {
            arrive();
            await(9);
            in_critical();
        }
#pragma omp barrier
#pragma omp task
        {
            arrive();
            await(12);
            shared_task();
            arrive();
            await(15);
        }
    }
    write_output();
    return 0;
}
