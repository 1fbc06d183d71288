/* Known amounts of work in regions, tasks and nested regions. */
#include <omp.h>

#include "burn.h"

/* Unlike FRAME, this lets a function end with a jump. */
#define APART __attribute__((noinline))

APART static void kernel(double seconds) { BURN(seconds); }

/* These two leave only `kernel` on a worker's stack, and the opener's share says nothing of the worker's. */
APART static void even(void) {
#pragma omp parallel num_threads(2)
    kernel(0.1);
}

APART static void skewed(void) {
#pragma omp parallel num_threads(2)
    kernel(omp_get_thread_num() ? 0.25 : 0.005);
}

FRAME static void leaf(void) { BURN(0.005); }

FRAME static void tree(int depth) {
    if (depth == 0) {
        leaf();
        return;
    }
#pragma omp task
    tree(depth - 1);
#pragma omp task
    tree(depth - 1);
#pragma omp taskwait
}

FRAME static void tasks(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
    tree(5);
}

FRAME static void late_task(void) { BURN(0.01); }

/* Most of these run in the region's closing barrier. */
FRAME static void deferred(void) {
#pragma omp parallel num_threads(2)
#pragma omp single nowait
    for (int i = 0; i < 10; i++) {
#pragma omp task
        late_task();
    }
}

FRAME static void inner(double seconds) {
#pragma omp parallel num_threads(2)
    kernel(omp_get_thread_num() ? seconds : 0);
}

FRAME static void left(void) { inner(0.05); }

FRAME static void right(void) { inner(0.12); }

FRAME static void nested(void) {
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    (omp_get_thread_num() ? right : left)();
}

int main(void) {
    even();
    skewed();
    tasks();
    deferred();
    nested();
    return 0;
}
