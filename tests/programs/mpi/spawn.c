/* Twice spawns two more of itself, behind the wrapper that its argument names, if any. */
#include <mpi.h>

#include "work.h"

int main(int argc, char **argv) {
    int rank;
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        work(2 + rank);
        MPI_Comm_disconnect(&other);
        return MPI_Finalize();
    }
    work(rank);
    char *wrapped[] = {argv[0], NULL};
    for (int call = 0; call < 2; call++) {
        MPI_Comm_spawn(argv[argc - 1], argc > 1 ? wrapped : MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0,
                       MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Comm_disconnect(&other);
    }
    return MPI_Finalize();
}
