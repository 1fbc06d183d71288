// Prints the nanoseconds of each kind of call, as the best of many short rounds.
#include <mpi.h>
#include <stdio.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define ROUNDS 100
#define STEPS 1000

static int rank, out[2], in[2];

static void null_send(void) {
    MPI_Send(out, 2, MPI_INT, MPI_PROC_NULL, 0, WORLD);
}

static void reduce(void) {
    MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, WORLD);
}

static void own_message(void) {
    MPI_Request request;
    MPI_Irecv(in, 2, MPI_INT, rank, 0, WORLD, &request);
    MPI_Send(out, 2, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void ping_pong(void) {
    if (rank == 1) MPI_Recv(in, 2, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Send(out, 2, MPI_INT, 1 - rank, 0, WORLD);
    if (rank == 0) MPI_Recv(in, 2, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static void measure(const char *name, void (*step)(void), int parts) {
    double best = 1e30;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now_ns();
        for (int i = 0; i < STEPS; i++) step();
        double took = now_ns() - start;
        if (took < best) best = took;
    }
    if (rank == 0) printf("%s\t%.1f\n", name, best / STEPS / parts);
}

int main(int argc, char **argv) {
    int size, level;
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (size == 1) {
        measure("send to MPI_PROC_NULL", null_send, 1);
        measure("MPI_Allreduce on one rank", reduce, 1);
        measure("MPI_Irecv, MPI_Send and MPI_Wait, each", own_message, 3);
    } else {
        measure("ping-pong, one way", ping_pong, 2);
    }
    return MPI_Finalize();
}
