/* Stays for ever in the linker's stub of the function that the argument names. */
#include <stdio.h>
#include <string.h>

typedef void Function(void);
Function MPI_Iprobe, mpi_test_, library_call;
extern Function *stub;

#ifdef LIBRARY
/* Each function resolves to the stub, which then jumps to itself. */
Function *stub;
static Function *resolve(void) { return stub; }
void MPI_Iprobe(void) __attribute__((ifunc("resolve")));
void mpi_test_(void) __attribute__((ifunc("resolve")));
void library_call(void) __attribute__((ifunc("resolve")));
#else
/* In a program that is not position-independent, a function's address is that of its stub. */
int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    stub = library_call;
    if (!strcmp(name, "MPI_Iprobe")) {
        stub = MPI_Iprobe;
    } else if (!strcmp(name, "mpi_test_")) {
        stub = mpi_test_;
    }
    puts("ready");
    fflush(stdout);
    stub();
    return 0;
}
#endif
