/* A child that computes, replaces itself with a new copy of the program, and computes again. */
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

int main(int argc, char **argv) {
    if (argc > 1) {
        long_loop("main");
        return 0;
    }
    pid_t child = fork();
    short_loop("main");
    if (child == 0) {
        execl(argv[0], argv[0], "child", (char *)NULL);
        _exit(1);
    }
    int status = 1;
    waitpid(child, &status, 0);
    expect_count("threads", 2);
    return status != 0;
}
