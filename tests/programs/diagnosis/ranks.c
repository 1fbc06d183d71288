/* MPI jobs whose losses are known. The argument chooses one. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

FRAME static void solve(double seconds) { BURN(seconds); }

FRAME static void slow_read(void) { usleep(250000); }

FRAME static void solve_on_four_threads(double seconds) {
#pragma omp parallel num_threads(4)
    BURN(seconds);
}

int main(int count, char **arguments) {
    int rank, token = 0;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *job = arguments[1];
    for (int step = 0; step < 4; step++) {
        if (!strcmp(job, "balanced")) {
            solve(0.15);
        } else if (!strcmp(job, "moving") && rank == step % 2) {
            solve(0.15);
        } else if (!strcmp(job, "hybrid")) {
            solve_on_four_threads(rank == 0 ? 0.1 : 0.025);
        } else if (!strcmp(job, "late")) {
            solve(0.025);
            if (rank == 0) {
                slow_read();
                MPI_Ssend(&token, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
            } else {
                MPI_Recv(&token, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            }
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
