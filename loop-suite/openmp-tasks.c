/* OpenMP tasks, which run on whichever thread is free. */
#include "loop.h"

NOINLINE void task(int index) {
    if (index == 0) {
        long_loop("task");
    } else {
        short_loop("task");
    }
    /* One thread may run them all. */
    expect_count("threads", index == 0);
}

int main(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
    for (int index = 0; index < 3; index++) {
#pragma omp task firstprivate(index)
        task(index);
    }
    return 0;
}
