#include <math.h>
#include <mpi.h>
#include <stdio.h>

enum { N = 30000 };

/* The energy between particle i and all those before it. */
static double row_energy(int i) {
    double sum = 0;
    for (int j = 0; j < i; j++)
        sum += 1 / sqrt(1.0 + i - j);
    return sum;
}

int main(int argc, char **argv) {
    int rank, size;
    double mine = 0, total;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = rank * N / size; i < (rank + 1) * N / size; i++)
        mine += row_energy(i);
    MPI_Allreduce(&mine, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("energy %.6g\n", total);
    MPI_Finalize();
    return 0;
}
