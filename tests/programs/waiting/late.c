/* Rank 0 sends late because it is blocked, as on a slow file system. */
#include <mpi.h>
#include <unistd.h>

#include "burn.h"

FRAME static void solve(void) { BURN(0.01); }

FRAME static void slow_read(void) {
    usleep(300000); /* the block */
}

int main(int argc, char **argv) {
    int rank;
    int token = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 4; step++) {
        solve();
        if (rank == 0) {
            slow_read();
            MPI_Ssend(&token, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(&token, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    return MPI_Finalize();
}
