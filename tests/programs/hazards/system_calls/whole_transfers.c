/* Long transfers, which the kernel cuts short if a signal becomes pending. */
#include <sys/random.h>
#include <sys/socket.h>

#include "../hazard.h"

enum { BYTES = 4 << 20, ROUNDS = 6 };
static char sent[BYTES], received[BYTES];
static int pipe_ends[2], sockets[2];

FRAME static void read_devices(void) {
    int zeroes = open("/dev/zero", O_RDONLY);
    int noise = open("/dev/urandom", O_RDONLY);
    double end = thread_cpu_seconds() + 0.12;
    FOR_SECONDS(0.08) {
        CHECK(read(zeroes, sent, BYTES) == BYTES);
        CHECK(read(noise, sent, BYTES / 16) == BYTES / 16);
        CHECK(getrandom(sent, BYTES / 16, 0) == BYTES / 16);
    }
    /* On a slow CPU, one more round could overshoot by far. */
    FOR_SECONDS(end - thread_cpu_seconds()) { CHECK(getrandom(sent, 1 << 16, 0) == 1 << 16); }
    spent(0.12, __func__);
}

static void *receive(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        for (ssize_t left = BYTES, length; left > 0; left -= length) {
            CHECK((length = read(pipe_ends[0], received, left)) > 0);
        }
        CHECK(recv(sockets[1], received, BYTES, MSG_WAITALL) == BYTES);
    }
    return unused;
}

int main(void) {
    read_devices();
    CHECK(pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    pthread_t receiver = start_thread(receive, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(write(pipe_ends[1], sent, BYTES) == BYTES);
        CHECK(send(sockets[0], sent, BYTES, 0) == BYTES);
    }
    join(receiver);
    CHECK(memcmp(sent, received, BYTES) == 0);
}
