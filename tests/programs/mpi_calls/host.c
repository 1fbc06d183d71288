// Says whether it can see any MPI, and then runs the main function of a plug-in, if it is given one.
#include <dlfcn.h>
#include <stdio.h>

extern int MPI_Init(int *, char ***) __attribute__((weak));

int main(int argc, char **argv) {
    int is_visible = MPI_Init || dlsym(RTLD_DEFAULT, "MPI_Send") || dlsym(RTLD_DEFAULT, "PMPI_Send");
    puts(is_visible ? "MPI" : "no MPI");
    if (argc < 2) return 0;
    void *plug_in = dlopen(argv[1], RTLD_LAZY);
    return !plug_in || ((int (*)(void))dlsym(plug_in, "main"))();
}
