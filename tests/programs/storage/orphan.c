/* Ends at once, and leaves a child that runs the command when a line comes. Built statically, so
   that no process of the job is measured meanwhile. */
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (fork() == 0) {
        puts("orphaned");
        fflush(stdout);
        getchar();
        execv(argv[1], argv + 1);
    }
}
