/* The program of the stored measurements. Its argument says what it does. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "../burn.h"

enum { STEPS = 8000000 };

static inline void stencil(int weight) { SPIN((long)weight * STEPS); }

FRAME void relax(int weight) {
#pragma omp parallel for num_threads(2)
    for (int row = 1; row <= 2; row++) {
        stencil(row * weight);
    }
}

FRAME void predict(void) { relax(3); }

FRAME void correct(void) { relax(1); }

FRAME void refine(int levels) {
    SPIN(2 * STEPS);
    if (levels > 0) {
        refine(levels - 1);
    }
}

FRAME void exchange(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    refine(3 * rank);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}

FRAME void rest(void) {
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    getchar();
}

int main(int count, char **arguments) {
    const char *mode = count > 1 ? arguments[1] : "";
    if (strcmp(mode, "mpi") == 0) {
        exchange();
        return 0;
    }
    predict();
    refine(2);
    correct();
    if (strcmp(mode, "rest") == 0) {
        rest();
    }
    if (strcmp(mode, "die") == 0) {
        raise(SIGKILL);
    }
}
