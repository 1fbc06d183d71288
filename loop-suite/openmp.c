/* An OpenMP loop whose first iteration is the longest. */
#include <omp.h>

#include "loop.h"

NOINLINE void iteration(int index) {
    if (index == 0) {
        long_loop("iteration");
    } else {
        short_loop("iteration");
    }
    expect_count("threads", index < omp_get_num_threads());
}

int main(void) {
#pragma omp parallel for num_threads(3) schedule(static, 1)
    for (int index = 0; index < 3; index++) {
        iteration(index);
    }
    return 0;
}
