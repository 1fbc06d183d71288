/* Works, and then ends as its argument says: normally, or by abort, crash or hang. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "work.h"

/* A real fault comes again if a library's handler returns, where a raised signal is swallowed. */
static volatile int *volatile nowhere;

int main(int argc, char **argv) {
    const char *ending = argc > 1 ? argv[1] : "";
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    work(rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        puts("all have worked");
        fflush(stdout);
    }
    if (rank == 1 && strcmp(ending, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (rank == 1 && strcmp(ending, "crash") == 0)
        *nowhere = 1;
    while (*ending)
        pause();
    return MPI_Finalize();
}
