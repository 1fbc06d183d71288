/* The load moves from rank to rank: all do the same work, and half the time is waiting. */
#include <mpi.h>

#include "burn.h"

FRAME static void solve(void) {
    BURN(0.05); /* the work */
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 12; step++) {
        if (rank == step % 2) {
            solve();
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
