// A program writes what should be counted to expected-RANK, for the test to add up and compare.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static FILE *expected;
static int rank, other;

static inline void start_expecting(void) {
    char name[32];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = 1 - rank;
    snprintf(name, sizeof name, "expected-%d", rank);
    expected = fopen(name, "w");
}

static inline void expect_call(const char *function, int line, long bytes) {
    fprintf(expected, "call %s %d %ld\n", function, line, bytes);
}

static inline void expect_message(int from, int to, long bytes) {
    fprintf(expected, "message %d %d %ld\n", from, to, bytes);
}

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d\n", __LINE__), exit(1)))

// Each use must be on one line.
#define TRY(function, bytes, ...) (expect_call("MPI_" #function, __LINE__, bytes), MPI_##function(__VA_ARGS__))
#define CALL(...) CHECK(TRY(__VA_ARGS__) == MPI_SUCCESS)
#define SEND(function, bytes, ...) (expect_message(rank, other, bytes), CALL(function, bytes, __VA_ARGS__))
#define WAIT(request) CALL(Wait, 0, &request, MPI_STATUS_IGNORE)
