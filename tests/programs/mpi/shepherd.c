/* A model of a vendor's MPI whose constructor forks the node's ranks. The first process stays
   behind to wait for them and never reaches main. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank;

int shepherd_rank(void) { return rank; }

__attribute__((constructor)) static void fork_ranks(void) {
    for (rank = 0; rank < 3; rank++) {
        if (fork() == 0) {
            char number[16];
            snprintf(number, sizeof number, "%d", rank);
            setenv(getenv("RANK_VARIABLE"), number, 1);
            return;
        }
    }
    int status, failed = 0;
    while (wait(&status) > 0)
        failed |= status != 0;
    _exit(failed);
}
