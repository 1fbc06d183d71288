// Two ranks make calls of every family and form, each with its own number of bytes.
#include "expect.h"

#define WORLD MPI_COMM_WORLD
#define MANY 40

static int out[4096], in[4096];
static MPI_Request request, requests[2 * MANY];

static void blocking(MPI_Comm comm, int peer) {
    MPI_Status status;
    MPI_Message message;
    int count;
    if (rank == 0) {
        SEND(Send, 12, out, 3, MPI_INT, peer, 1, comm);
        SEND(Ssend, 8000, out, 1000, MPI_DOUBLE, peer, 2, comm);
        SEND(Bsend, 5, out, 5, MPI_CHAR, peer, 3, comm);
        SEND(Send, 0, out, 0, MPI_INT, peer, 4, comm);
    } else {
        CALL(Recv, 12, in, 100, MPI_INT, peer, 1, comm, MPI_STATUS_IGNORE);
        CALL(Probe, 0, peer, 2, comm, &status);
        CALL(Recv, 8000, in, 2000, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &count);
        CHECK(count == 1000 && status.MPI_TAG == 2 && status.MPI_SOURCE == peer);
        CALL(Mprobe, 0, peer, 3, comm, &message, &status);
        CALL(Mrecv, 5, in, 9, MPI_CHAR, &message, MPI_STATUS_IGNORE);
        CALL(Recv, 0, in, 1, MPI_INT, peer, 4, comm, &status);
    }
    SEND(Sendrecv, 28, out, 7, MPI_INT, peer, 0, in, 50, MPI_INT, peer, 0, comm, &status);
    SEND(Sendrecv_replace, 36, in, 9, MPI_INT, peer, 0, peer, 0, comm, MPI_STATUS_IGNORE);
}

static void post(int count) {
    for (int i = 0; i < count; i++) {
        CALL(Irecv, 4 * (i + 1), in + 64 * i, 64, MPI_INT, other, i, WORLD, &requests[i]);
        SEND(Isend, 4 * (i + 1), out, i + 1, MPI_INT, other, i, WORLD, &requests[count + i]);
    }
}

static void nonblocking(void) {
    int flag, index, done, count, indices[2 * MANY];
    MPI_Status statuses[4];
    post(MANY);
    CALL(Waitall, 0, 2 * MANY, requests, MPI_STATUSES_IGNORE);
    post(2);
    CALL(Waitall, 0, 4, requests, statuses);
    CHECK(statuses[1].MPI_TAG == 1);
    post(2);
    for (int i = 0; i < 5; i++) CALL(Waitany, 0, 4, requests, &index, MPI_STATUS_IGNORE);
    CHECK(index == MPI_UNDEFINED);
    post(3);
    for (done = 0; done < 6; done += count) CALL(Waitsome, 0, 6, requests, &count, indices, MPI_STATUSES_IGNORE);
    post(3);
    for (done = 0; done < 6; done += count) CALL(Testsome, 0, 6, requests, &count, indices, MPI_STATUSES_IGNORE);
    post(2);
    for (flag = 0; !flag;) CALL(Testall, 0, 4, requests, &flag, MPI_STATUSES_IGNORE);
    post(2);
    for (done = 0; done < 4; done += flag) CALL(Testany, 0, 4, requests, &index, &flag, MPI_STATUS_IGNORE);
    CALL(Irecv, 44, in, 99, MPI_INT, other, 0, WORLD, &request);
    SEND(Issend, 44, out, 11, MPI_INT, other, 0, WORLD, &requests[0]);
    for (flag = 0; !flag;) CALL(Test, 0, &request, &flag, MPI_STATUS_IGNORE);
    WAIT(requests[0]);
    CALL(Iprobe, 0, other, 77, WORLD, &flag, MPI_STATUS_IGNORE);
    CALL(Irecv, 0, in, 99, MPI_INT, other, 77, WORLD, &request);
    CALL(Cancel, 0, &request);
    WAIT(request);
}

static void persistent(void) {
    CALL(Recv_init, 0, in, 99, MPI_INT, other, 0, WORLD, &requests[0]);
    CALL(Send_init, 0, out, 13, MPI_INT, other, 0, WORLD, &requests[1]);
    for (int i = 0; i < 3; i++) {
        expect_message(rank, other, 52);
        CALL(Startall, 2 * 52, 2, requests);
        CALL(Waitall, 0, 2, requests, MPI_STATUSES_IGNORE);
    }
    CALL(Start, 52, &requests[0]);
    SEND(Start, 52, &requests[1]);
    for (int i = 0; i < 2; i++) CALL(Waitall, 0, 2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++) CALL(Request_free, 0, &requests[i]);
}

#if MPI_VERSION >= 4
#define PERSISTENT(function, bytes, ...)                                                    \
    CALL(function##_init, 0, __VA_ARGS__, MPI_INFO_NULL, &request), CALL(Start, bytes, &request), \
        WAIT(request), CALL(Request_free, 0, &request)
#else
#define PERSISTENT(...) (void)0
#endif
#define EACH_FORM(function, nonblocking, bytes, ...)                                          \
    CALL(function, bytes, __VA_ARGS__), CALL(nonblocking, bytes, __VA_ARGS__, &request), WAIT(request), \
        PERSISTENT(function, bytes, __VA_ARGS__)

static void collectives(void) {
    int counts[] = {3, 5}, own[] = {counts[rank], counts[rank]}, places[] = {0, 64}, periods[] = {1}, two[] = {2};
    int same[] = {6, 6};
    MPI_Aint offsets[] = {0, 64};
    MPI_Datatype types[] = {MPI_CHAR, MPI_DOUBLE}, own_types[] = {types[rank], types[rank]}, ints[] = {MPI_INT, MPI_INT};
    MPI_Comm ring;
    EACH_FORM(Barrier, Ibarrier, 0, WORLD);
    EACH_FORM(Bcast, Ibcast, 8, in, 2, MPI_INT, 1, WORLD);
    EACH_FORM(Reduce, Ireduce, 12, out, in, 3, MPI_INT, MPI_SUM, 0, WORLD);
    EACH_FORM(Allreduce, Iallreduce, 16, out, in, 4, MPI_INT, MPI_SUM, WORLD);
    EACH_FORM(Scan, Iscan, 20, out, in, 5, MPI_INT, MPI_SUM, WORLD);
    EACH_FORM(Exscan, Iexscan, 24, out, in, 6, MPI_INT, MPI_SUM, WORLD);
    EACH_FORM(Gather, Igather, 28, out, 7, MPI_INT, in, 7, MPI_INT, 0, WORLD);
    EACH_FORM(Gatherv, Igatherv, 4 * own[0], out, own[0], MPI_INT, in, counts, places, MPI_INT, 0, WORLD);
    EACH_FORM(Allgather, Iallgather, 32, out, 8, MPI_INT, in, 8, MPI_INT, WORLD);
    EACH_FORM(Allgatherv, Iallgatherv, 4 * own[0], out, own[0], MPI_INT, in, counts, places, MPI_INT, WORLD);
    EACH_FORM(Scatter, Iscatter, 36, out, 9, MPI_INT, in, 9, MPI_INT, 1, WORLD);
    EACH_FORM(Scatterv, Iscatterv, 4 * own[0], out, counts, places, MPI_INT, in, own[0], MPI_INT, 1, WORLD);
    EACH_FORM(Alltoall, Ialltoall, 80, out, 10, MPI_INT, in, 10, MPI_INT, WORLD);
    EACH_FORM(Alltoallv, Ialltoallv, 32, out, counts, places, MPI_INT, in, own, places, MPI_INT, WORLD);
    EACH_FORM(Alltoallw, Ialltoallw, 43, out, counts, places, types, in, own, places, own_types, WORLD);
    EACH_FORM(Reduce_scatter, Ireduce_scatter, 32, out, in, counts, MPI_INT, MPI_SUM, WORLD);
    EACH_FORM(Reduce_scatter_block, Ireduce_scatter_block, 88, out, in, 11, MPI_INT, MPI_SUM, WORLD);
    CALL(Cart_create, 0, WORLD, 1, two, periods, 0, &ring);
    EACH_FORM(Neighbor_allgather, Ineighbor_allgather, 48, out, 12, MPI_INT, in, 12, MPI_INT, ring);
    EACH_FORM(Neighbor_allgatherv, Ineighbor_allgatherv, 24, out, 6, MPI_INT, in, same, places, MPI_INT, ring);
    EACH_FORM(Neighbor_alltoall, Ineighbor_alltoall, 104, out, 13, MPI_INT, in, 13, MPI_INT, ring);
    EACH_FORM(Neighbor_alltoallv, Ineighbor_alltoallv, 48, out, same, places, MPI_INT, in, same, places, MPI_INT, ring);
    EACH_FORM(Neighbor_alltoallw, Ineighbor_alltoallw, 48, out, same, offsets, ints, in, same, offsets, ints, ring);
    CALL(Comm_free, 0, &ring);
    // Rank 0 has a neighbour only above it, and rank 1 only below.
    CALL(Cart_create, 0, WORLD, 1, two, (int[]){0}, 0, &ring);
    CALL(Neighbor_alltoallv, 4 * counts[other], out, counts, places, MPI_INT, in, (int[]){5, 3}, places, MPI_INT, ring);
    CALL(Comm_free, 0, &ring);
    CALL(Dist_graph_create_adjacent, 0, WORLD, 1, &other, periods, 1, &other, periods, MPI_INFO_NULL, 0, &ring);
    CALL(Neighbor_alltoall, 52, out, 13, MPI_INT, in, 13, MPI_INT, ring);
    CALL(Comm_free, 0, &ring);
}

static void large_counts(void) {
#if MPI_VERSION >= 4
    MPI_Count counts[] = {3, 5}, own[] = {counts[rank], counts[rank]};
    MPI_Aint places[] = {0, 64};
    CALL(Irecv_c, 68, in, 99, MPI_INT, other, 0, WORLD, &request);
    SEND(Send_c, 68, out, 17, MPI_INT, other, 0, WORLD);
    WAIT(request);
    CALL(Alltoallv_c, 32, out, counts, places, MPI_INT, in, own, places, MPI_INT, WORLD);
    // On one rank it touches no memory.
    CALL(Bcast_c, 5L << 30, in, 5L << 30, MPI_CHAR, 0, MPI_COMM_SELF);
#endif
}

static void one_sided(MPI_Comm comm, int peer) {
    MPI_Win window;
    int *base;
    CALL(Win_allocate, 0, 1024, 4, MPI_INFO_NULL, comm, &base, &window);
    CALL(Win_fence, 0, 0, window);
    SEND(Put, 12, out, 3, MPI_INT, peer, 0, 3, MPI_INT, window);
    SEND(Accumulate, 16, out, 4, MPI_INT, peer, 8, 4, MPI_INT, MPI_SUM, window);
    CALL(Put, 0, out, 3, MPI_INT, MPI_PROC_NULL, 0, 3, MPI_INT, window);
    if (rank == 0) {
        expect_message(1, 0, 20);
        CALL(Get, 20, in, 5, MPI_INT, peer, 16, 5, MPI_INT, window);
    }
    CALL(Win_fence, 0, MPI_MODE_NOSUCCEED, window);
    CALL(Win_lock_all, 0, 0, window);
    SEND(Get_accumulate, 24, NULL, 0, MPI_INT, in, 6, MPI_INT, peer, 24, 6, MPI_INT, MPI_NO_OP, window);
    SEND(Fetch_and_op, 4, out, in + 8, MPI_INT, peer, 32, MPI_SUM, window);
    SEND(Rput, 28, out, 7, MPI_INT, peer, 40, 7, MPI_INT, window, &request);
    WAIT(request);
    CALL(Win_flush, 0, peer, window);
    CALL(Win_unlock_all, 0, window);
    CALL(Win_free, 0, &window);
}

static void files(void) {
    MPI_File file;
    CALL(File_open, 0, WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    CALL(File_set_atomicity, 0, file, 0);
    CALL(File_write, 12, file, out, 3, MPI_INT, MPI_STATUS_IGNORE);
    CALL(File_write_at_all, 400, file, 400 * rank, out, 100, MPI_INT, MPI_STATUS_IGNORE);
    CALL(File_iwrite_at, 20, file, 800 + 20 * rank, out, 5, MPI_INT, &request);
    WAIT(request);
    CALL(File_read_at, 24, file, 400 * rank, in, 6, MPI_INT, MPI_STATUS_IGNORE);
    CALL(File_read_all_begin, 28, file, in, 7, MPI_INT);
    CALL(File_read_all_end, 0, file, in, MPI_STATUS_IGNORE);
    CALL(File_close, 0, &file);
}

int main(int argc, char **argv) {
    static char buffer[4096];
    MPI_Comm reversed, copy;
    MPI_Init(&argc, &argv);
    start_expecting();
    MPI_Buffer_attach(buffer, sizeof buffer);
    blocking(WORLD, other);
    CALL(Comm_split, 0, WORLD, 0, -rank, &reversed);
    blocking(reversed, rank);
    CALL(Comm_idup, 0, reversed, &copy, &request);
    WAIT(request);
    blocking(copy, rank);
    one_sided(reversed, rank);
    CALL(Comm_free, 0, &copy);
    CALL(Comm_free, 0, &reversed);
    // It may get a handle that has just been freed.
    CALL(Comm_dup, 0, WORLD, &copy);
    blocking(copy, other);
    nonblocking();
    persistent();
    collectives();
    large_counts();
    files();
    return MPI_Finalize();
}
