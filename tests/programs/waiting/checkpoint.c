/* Writes checkpoints through MPI-IO: by itself, or with -DHDF5 through that library. */
#include <mpi.h>
#ifdef HDF5
#include <hdf5.h>
#endif

#include "burn.h"

enum { COUNT = 1 << 20 };
static double values[COUNT];

#ifdef HDF5
FRAME static void checkpoint(int rank) {
    hsize_t count = COUNT;
    hsize_t all = 2 * count;
    hsize_t offset = count * (hsize_t)rank;
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    hid_t file = H5Fcreate("checkpoint", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t whole = H5Screate_simple(1, &all, NULL);
    hid_t part = H5Screate_simple(1, &count, NULL);
    hid_t set = H5Dcreate2(file, "x", H5T_NATIVE_DOUBLE, whole, 0, 0, 0);
    H5Sselect_hyperslab(whole, H5S_SELECT_SET, &offset, NULL, &count, NULL);
    H5Dwrite(set, H5T_NATIVE_DOUBLE, part, whole, H5P_DEFAULT, values);
    H5Dclose(set);
    H5Fclose(file);
}
#else
FRAME static void checkpoint(int rank) {
    MPI_File file;
    MPI_Offset offset = (MPI_Offset)sizeof values * rank;
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY;
    MPI_File_open(MPI_COMM_WORLD, "checkpoint", mode, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, offset, values, COUNT, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}
#endif

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 6; step++) {
        checkpoint(rank);
    }
    return MPI_Finalize();
}
