// Ways to hang, to seem to, and to waste time. The argument names one.
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, value, values[2];

static void ring(void) {
    MPI_Comm reversed;
    MPI_Request requests[2];
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "halo");
    for (int i = 0; i < 5; i++) MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, reversed);
    // The tags do not match.
    if (rank == 0) MPI_Ssend(&value, 1, MPI_INT, 0, 7, reversed);
    MPI_Irecv(&value, 1, MPI_INT, 1, 8, reversed, &requests[0]);
    requests[1] = MPI_REQUEST_NULL;
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void collectives(void) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    if (rank == 0) MPI_Barrier(copy);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, copy);
}

// Ranks 0 and 1 seem to wait for each other, but rank 0 has its message, and waits only for rank 2.
static void false_ring(void) {
    MPI_Request requests[2];
    if (rank == 0) {
        for (int i = 0; i < 2; i++) MPI_Irecv(&values[i], 1, MPI_INT, 1 + i, 0, WORLD, &requests[i]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (rank == 1) {
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    pause();
}

static void stream(void) {
    for (;;) {
        if (rank == 0) MPI_Ssend(&value, 1, MPI_INT, 1, 0, WORLD);
        else MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void late(void) {
    for (int step = 0; step < 4; step++) {
        if (rank == step % 2) usleep(200000);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

static void chatter(void) {
    for (int i = 0; i < 1000000; i++)
        MPI_Sendrecv(&value, 1, MPI_INT, rank, 0, values, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Barrier(WORLD);
    puts("ready");
    fflush(stdout);
    if (!strcmp(argv[1], "ring")) ring();
    if (!strcmp(argv[1], "collectives")) collectives();
    if (!strcmp(argv[1], "false-ring")) false_ring();
    if (!strcmp(argv[1], "stream")) stream();
    if (!strcmp(argv[1], "late")) late();
    if (!strcmp(argv[1], "chatter")) chatter();
    return MPI_Finalize();
}
