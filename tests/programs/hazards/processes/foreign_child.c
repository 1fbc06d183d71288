/* Starts, in each way, a program that cannot load the runtime. Usage: foreign_child PROGRAM */
#include <spawn.h>

#include "../hazard.h"

int main(int argc, char **argv) {
    pid_t child;
    CHECK(argc == 2 && posix_spawn(&child, argv[1], NULL, NULL, argv + 1, environ) == 0);
    CHECK(status_of(child) == 0 && system(argv[1]) == 0);
    setenv("PATH", strndupa(argv[1], basename(argv[1]) - argv[1]), 1);
    WORK();
    return execvp(basename(argv[1]), argv + 1);
}
