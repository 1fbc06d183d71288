/* Any number of ranks, of which the first has the most to do. */
#include <mpi.h>

#include "loop.h"

int main(int argc, char **argv) {
    int rank;
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) {
        long_loop("main");
        expect_count("ranks", size);
    } else {
        short_loop("main");
    }
    expect_count("threads", 1);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
