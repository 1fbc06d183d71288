/* Rank 0 sends to rank 1 for ever: each is always in one MPI call, and neither is stuck. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    static char bytes[1 << 24];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    puts("ready");
    fflush(stdout);
    while (rank == 0) {
        MPI_Send(bytes, sizeof bytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    }
    for (;;) {
        MPI_Recv(bytes, sizeof bytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}
