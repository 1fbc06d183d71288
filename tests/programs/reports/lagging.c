/* Rank 1 works three times as long as rank 0, which waits for it in a barrier. */
#include <mpi.h>

#include "burn.h"

FRAME static void work(double seconds) { BURN(seconds); }

/* The compiler makes this call a jump, which leaves no frame. */
__attribute__((noinline)) static void meet(void) {
    MPI_Barrier(MPI_COMM_WORLD); /* the barrier */
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    work(rank == 1 ? 0.45 : 0.15);
    meet();
    return MPI_Finalize();
}
