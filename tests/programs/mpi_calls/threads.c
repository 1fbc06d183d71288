// Threads send to their own rank at once. The first completes a receive that another began.
#include <pthread.h>

#include "expect.h"

#define THREADS 4

static MPI_Request last[THREADS];
static int last_in[THREADS][8];

static void *exchange(void *argument) {
    int tag = (int)(long)argument, out[8] = {0}, in[8];
    for (int i = 0; i < 3000; i++) {
        MPI_Request requests[2];
        MPI_Datatype type;
        int length = 1 + (i + tag) % 8;
        MPI_Type_contiguous(length, MPI_INT, &type);
        MPI_Type_commit(&type);
        CALL(Irecv, 4 * length, in, 8, MPI_INT, 0, tag, MPI_COMM_WORLD, &requests[0]);
        SEND(Isend, 4 * length, out, 1, type, 0, tag, MPI_COMM_WORLD, &requests[1]);
        MPI_Type_free(&type);
        CALL(Waitall, 0, 2, requests, MPI_STATUSES_IGNORE);
    }
    CALL(Irecv, 12, last_in[tag], 8, MPI_INT, 0, tag, MPI_COMM_WORLD, &last[tag]);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    int level, out[3] = {0};
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    CHECK(level == MPI_THREAD_MULTIPLE);
    start_expecting();
    other = 0;
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, exchange, (void *)i);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        SEND(Send, 12, out, 3, MPI_INT, 0, i, MPI_COMM_WORLD);
        WAIT(last[i]);
    }
    return MPI_Finalize();
}
