// Another PMPI tool. It prints what it saw, and whether the program called it directly.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

static int calls;
static Dl_info caller;

int MPI_Allreduce(const void *from, void *into, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    calls++;
    dladdr(__builtin_return_address(0), &caller);
#ifdef BY_DLSYM
    __typeof__(MPI_Allreduce) *next = dlsym(RTLD_NEXT, "PMPI_Allreduce");
    return next(from, into, count, type, op, comm);
#else
    return PMPI_Allreduce(from, into, count, type, op, comm);
#endif
}

int MPI_Finalize(void) {
    printf("the tool saw %d calls from %s\n", calls, caller.dli_fname);
    return PMPI_Finalize();
}
