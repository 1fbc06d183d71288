/* MPICH takes null types where the counts are zero. A tool that asks for their sizes aborts. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int zeros[2] = {0, 0};
    char sent = 0, received = 0;
    MPI_Datatype types[2] = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
    MPI_Init(&argc, &argv);
    int result =
        MPI_Alltoallw(&sent, zeros, zeros, types, &received, zeros, zeros, types, MPI_COMM_WORLD);
    printf("result %d\n", result);
    return MPI_Finalize();
}
