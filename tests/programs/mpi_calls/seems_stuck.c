// Two ranks wait for each other, but no verdict may be certain. The argument says why. The callbacks
// are built into a library, where they cannot be told from a plug-in of MPI's.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LARGE (128 << 20)

int send_at_last(MPI_Comm comm, int key, void *value, void *state);
void sleep_in_the_kernel(int signal);

#ifdef CALLBACKS
int send_at_last(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)value, (void)state;
    sleep(600);
    return MPI_Send(&key, 1, MPI_INT, 1, 0, WORLD);
}

// Like a page fault, a vfork puts its thread into uninterruptible sleep.
void sleep_in_the_kernel(int signal) {
    if (vfork() != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sleep(600);
    _exit(signal);
}
#else
int main(int argc, char **argv) {
    int rank, value = 0;
    sigset_t alarms;
    // MPI's own threads must not take the signal.
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarms, NULL);
    MPI_Init(&argc, &argv);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    MPI_Comm_rank(WORLD, &rank);
    if (!strcmp(argv[1], "large")) {
        if (rank == 0) MPI_Send(calloc(LARGE, 1), LARGE, MPI_BYTE, 1, 0, WORLD);
        else MPI_Recv(malloc(LARGE), LARGE, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
    puts("ready");
    fflush(stdout);
    if (!strcmp(argv[1], "callback") && rank == 0) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_at_last, &value, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, value, NULL);
        return MPI_Finalize();
    }
    if (!strcmp(argv[1], "held") && rank == 0) {
        signal(SIGALRM, sleep_in_the_kernel);
        alarm(1);
    }
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
#endif
