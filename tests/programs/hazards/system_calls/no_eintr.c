/* Waits that SA_RESTART does not restart, each entered straight from computing. */
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>

#include "../hazard.h"

static const struct timespec moment = {0, 20000};
static int sockets[2];
static int poller;

static void wait_in(int call) {
    struct epoll_event event;
    struct timeval timeout = {0, 20};
    struct timespec deadline;
    sigset_t unsent = only(SIGUSR1);
    sem_t never_posted;
    switch (call) {
    case 0:
        CHECK(nanosleep(&moment, NULL) == 0);
        break;
    case 1:
        CHECK(ppoll(NULL, 0, &moment, NULL) == 0);
        break;
    case 2:
        CHECK(select(0, NULL, NULL, NULL, &timeout) == 0);
        break;
    case 3:
        CHECK(sigtimedwait(&unsent, NULL, &moment) == -1 && errno == EAGAIN);
        break;
    case 4:
        sem_init(&never_posted, 0, 0);
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_nsec += deadline.tv_nsec < 999000000 ? moment.tv_nsec : 0;
        CHECK(sem_timedwait(&never_posted, &deadline) == -1 && errno == ETIMEDOUT);
        break;
    case 5:
        CHECK(epoll_wait(poller, &event, 1, 1) == 0);
        break;
    default:
        CHECK(recv(sockets[0], &event, 1, 0) == -1 && errno == EAGAIN);
    }
}

FRAME static void compute_and_wait(void) {
    for (int round = 0; round < 1500; round++) {
        SPIN(20000);
        /* The last two take a millisecond or more. */
        wait_in(round % 50 < 7 ? round % 50 : round % 5);
    }
    sampled(__func__);
}

int main(void) {
    struct timeval timeout = {0, 100};
    poller = epoll_create1(0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    CHECK(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    /* First, since time that the POSIX timer's ticks miss goes to the next sample. */
    WORK();
    compute_and_wait();
}
