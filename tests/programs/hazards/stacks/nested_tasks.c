/* Recurses through OpenMP tasks. Far down, a level must take as much stack as it does alone. */
#include "../hazard.h"

enum { DEPTH = 1200, FAR_DOWN = 1000 };

static char *frames[DEPTH + 1];

FRAME static void descend(int level, int is_deferred) {
    frames[level] = __builtin_frame_address(0);
    if (level == DEPTH) {
        work();
        return;
    }
#pragma omp task if (is_deferred)
    descend(level + 1, is_deferred);
#pragma omp taskwait
}

int main(void) {
    for (int is_deferred = 0; is_deferred < 2; is_deferred++) {
#pragma omp parallel num_threads(1)
        descend(0, is_deferred);
        say("%td bytes\n", frames[FAR_DOWN] - frames[DEPTH]);
    }
    sampled("main;descend;work");
}
