// A program, or a plug-in, that makes seven reductions of 12 bytes.
#include <mpi.h>
#include <stddef.h>

int main(void) {
    int values[3] = {0};
    MPI_Init(NULL, NULL);
    for (int i = 0; i < 7; i++) MPI_Allreduce(MPI_IN_PLACE, values, 3, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
