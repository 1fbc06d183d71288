// reload LIBRARY FUNCTION...: calls each function, unloads its library, and prints where it was.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i + 1 < argc; i += 2) {
        void *library = dlopen(argv[i], RTLD_NOW);
        void (*function)(void) = (void (*)(void))dlsym(library, argv[i + 1]);
        function();
        dlclose(library);
        printf("%p\n", (void *)function);
    }
    return 0;
}
