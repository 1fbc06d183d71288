/* A child that does not exec. What the parent did before the fork must be counted once. */
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

int main(void) {
    short_loop("main");
    pid_t child = fork();
    if (child == 0) {
        long_loop("main");
        _exit(0);
    }
    int status = 1;
    waitpid(child, &status, 0);
    expect_count("threads", 2);
    return status != 0;
}
