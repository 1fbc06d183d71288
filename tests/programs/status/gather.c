/* Rank 0 enters a gather that the others skip. With an argument, they poll in place of waiting. */
#include <mpi.h>
#include <stdio.h>

#include "burn.h"

FRAME static void lonely_step(void) {
    static int mine, all[64];
    MPI_Gather(&mine, 1, MPI_INT, all, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

FRAME static void next_step(void) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

FRAME static void poll_for_work(void) {
    for (int found = 0; !found;) {
        SPIN(50);
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        puts("ready");
        fflush(stdout);
        lonely_step();
    } else if (argc > 1) {
        poll_for_work();
    } else {
        next_step();
    }
    return MPI_Finalize();
}
