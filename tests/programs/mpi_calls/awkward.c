// Arguments that MPI ignores or refuses, and calls that end in odd ways. It checks what each returns.
#include <setjmp.h>

#include "expect.h"

#define WORLD MPI_COMM_WORLD
#define NO_TYPE MPI_DATATYPE_NULL
#define UNREADABLE ((void *)8)

static int out[64], in[64], errors;
static MPI_Datatype doomed;
static jmp_buf escape;

static void ignored_arguments(void) {
    int counts[] = {3, 5}, places[] = {0, 8}, is_root = rank == 0;
    CALL(Send, 0, out, 4, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    CALL(Recv, 0, in, 4, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    CALL(Allreduce, 8, MPI_IN_PLACE, in, 2, MPI_INT, MPI_SUM, WORLD);
    CALL(Allgather, 12, MPI_IN_PLACE, 99, NO_TYPE, in, 3, MPI_INT, WORLD);
    CALL(Allgatherv, 4 * counts[rank], MPI_IN_PLACE, 99, NO_TYPE, in, counts, places, MPI_INT, WORLD);
    CALL(Alltoall, 16, MPI_IN_PLACE, 99, NO_TYPE, in, 2, MPI_INT, WORLD);
    if (is_root) {
        CALL(Gatherv, 12, MPI_IN_PLACE, 99, NO_TYPE, in, counts, places, MPI_INT, 0, WORLD);
        CALL(Scatterv, 12, out, counts, places, MPI_INT, MPI_IN_PLACE, 99, NO_TYPE, 0, WORLD);
    } else {
        CALL(Gatherv, 20, out, 5, MPI_INT, NULL, UNREADABLE, UNREADABLE, NO_TYPE, 0, WORLD);
        CALL(Scatterv, 20, NULL, UNREADABLE, UNREADABLE, NO_TYPE, in, 5, MPI_INT, 0, WORLD);
    }
}

static void intercommunicator(void) {
    MPI_Comm inter;
    CALL(Intercomm_create, 0, MPI_COMM_SELF, 0, WORLD, other, 0, &inter);
    SEND(Sendrecv, 8, out, 2, MPI_INT, 0, 0, in, 2, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
    if (rank == 0) {
        CALL(Gather, 0, NULL, 99, NO_TYPE, in, 3, MPI_INT, MPI_ROOT, inter);
    } else {
        CALL(Gather, 12, out, 3, MPI_INT, NULL, 99, NO_TYPE, 0, inter);
    }
    CALL(Alltoall, 16, out, 4, MPI_INT, in, 4, MPI_INT, inter);
    CALL(Comm_free, 0, &inter);
}

static void free_the_type(void *from, void *into, int *count, MPI_Datatype *type) {
    (void)from, (void)into, (void)count, (void)type;
    if (doomed != NO_TYPE) MPI_Type_free(&doomed);
}

static void freed_types(void) {
    MPI_Request requests[2];
    MPI_Op op;
    // Each is likely to get the handle of the one before.
    for (int length = 1; length < 5; length++) {
        MPI_Type_contiguous(length, MPI_INT, &doomed);
        MPI_Type_commit(&doomed);
        CALL(Irecv, 8 * length, in, 2, doomed, other, 0, WORLD, &requests[0]);
        SEND(Isend, 8 * length, out, 2, doomed, other, 0, WORLD, &requests[1]);
        MPI_Type_free(&doomed);
        CALL(Waitall, 0, 2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Op_create(free_the_type, 1, &op);
    MPI_Type_contiguous(7, MPI_INT, &doomed);
    MPI_Type_commit(&doomed);
    CALL(Allreduce, 28, out, in, 1, doomed, op, WORLD);
}

static void count_error(MPI_Comm *comm, int *code, ...) {
    (void)comm, (void)code;
    errors++;
}

static void jump_out(MPI_Comm *comm, int *code, ...) {
    (void)comm, (void)code;
    longjmp(escape, 1);
}

static void handle_errors(MPI_Comm_errhandler_function *function) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(function, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

static void deeper(void) {
    CALL(Bcast, 4, in, 1, MPI_INT, 0, WORLD);
}

static void failures(void) {
    MPI_Request request;
    handle_errors(count_error);
    int failed = TRY(Send, 0, out, 1, MPI_INT, 77, 0, WORLD) != MPI_SUCCESS;
    failed += TRY(Send, 0, out, 1, NO_TYPE, other, 0, WORLD) != MPI_SUCCESS;
    failed += TRY(Send, 0, out, -1, MPI_INT, other, 0, WORLD) != MPI_SUCCESS;
    failed += TRY(Send, 0, out, 1, MPI_INT, other, 0, MPI_COMM_NULL) != MPI_SUCCESS;
    failed += TRY(Bcast, 0, in, 1, MPI_INT, 77, WORLD) != MPI_SUCCESS;
    failed += TRY(Waitall, 0, 2, NULL, MPI_STATUSES_IGNORE) != MPI_SUCCESS;
    CHECK(failed == 6);
    // Only MPICH's family takes this.
    int code = TRY(Sendrecv, 0, out, 0, NO_TYPE, other, 0, in, 0, NO_TYPE, other, 0, WORLD, MPI_STATUS_IGNORE);
    if (code == MPI_SUCCESS) expect_message(rank, other, 0);
    failed += code != MPI_SUCCESS;
    CALL(Irecv, 0, in, 1, MPI_INT, other, 0, WORLD, &request);
    SEND(Send, 8, out, 2, MPI_INT, other, 0, WORLD);
    failed += TRY(Wait, 0, &request, MPI_STATUS_IGNORE) != MPI_SUCCESS;
    CALL(Recv_init, 0, in, 1, MPI_INT, other, 0, WORLD, &request);
    CALL(Start, 0, &request);
    CALL(Barrier, 0, WORLD);
    SEND(Send, 8, out, 2, MPI_INT, other, 0, WORLD);
    CALL(Barrier, 0, WORLD);
    CHECK(TRY(Waitall, 0, 1, &request, MPI_STATUSES_IGNORE) != MPI_SUCCESS);
    if (rank == 0) printf("%d calls failed, and the handler ran %d times\n", failed, errors);

    handle_errors(jump_out);
    if (!setjmp(escape)) TRY(Send, 0, out, 1, MPI_INT, 77, 0, WORLD);
    deeper();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    start_expecting();
    ignored_arguments();
    intercommunicator();
    freed_types();
    failures();
    return MPI_Finalize();
}
