// An MPI with an ABI of its own, or with -DPROGRAM a program that uses it.
#include "burn.h"

int MPI_Init(int *argc, char ***argv);
int MPI_Barrier(int comm);

#ifdef PROGRAM
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    BURN(0.1);
    return MPI_Barrier(91) != 91;
}
#else
int MPI_Init(int *argc, char ***argv) {
    return !argc || !argv;
}

int MPI_Barrier(int comm) {
    return comm;
}

int PMPI_Comm_size(void) {
    __builtin_trap();
}
#endif
