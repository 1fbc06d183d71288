// Each rank writes a file of its own, and its part of two shared ones.
#include <hdf5.h>
#include <mpi.h>
#include <stdio.h>

#define COUNT 100000

static double values[COUNT];

__attribute__((noipa)) static void write_own(int rank) {
    char path[32];
    snprintf(path, sizeof path, "out.%04d", rank);
    FILE *stream = fopen(path, "w");
    fwrite(values, 1, 5000, stream);
    fclose(stream);
}

__attribute__((noipa)) static void write_shared(int rank) {
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "shared", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, rank * sizeof values, values, COUNT, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

__attribute__((noipa)) static void write_hdf5(void) {
    hid_t file = H5Fcreate("fields.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    hid_t space = H5Screate_simple(1, &(hsize_t){COUNT}, NULL);
    hid_t set = H5Dcreate2(file, "x", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    H5Dwrite(set, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
    H5Dclose(set);
    H5Fclose(file);
}

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    write_own(rank);
    write_shared(rank);
    if (rank == 1) write_hdf5();
    MPI_Finalize();
}
