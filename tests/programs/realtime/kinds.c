/* Waits in each kind of blocking call, each in a function of its own. */
#include "burn.h"
#include "timed.h"
#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WAIT_MS = 100, LARGE = 1 << 20 };
static const struct timespec WAIT = {0, WAIT_MS * 1000000};

static int ends[2];
static char large[LARGE];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static int is_ready;

static void *act_after_waiting(void *action) {
    usleep(WAIT_MS * 1000);
    ((void (*)(void))action)();
    return NULL;
}

static pthread_t later(void (*action)(void)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, act_after_waiting, action) == 0);
    return thread;
}

static void send_line(void) { CHECK(write(ends[1], "x\n", 2) == 2); }
static void drain(void) { CHECK(recv(ends[0], large, LARGE, MSG_WAITALL) == LARGE); }
static void post(void) { sem_post(&semaphore); }
static void arrive(void) { pthread_barrier_wait(&barrier); }
static void nothing(void) {}

static void announce(void) {
    pthread_mutex_lock(&mutex);
    is_ready = 1;
    pthread_cond_signal(&condition);
    pthread_mutex_unlock(&mutex);
}

static void hold_locks(void) {
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    arrive();
    usleep(WAIT_MS * 1000);
    pthread_mutex_unlock(&mutex);
    usleep(WAIT_MS * 1000);
    pthread_rwlock_unlock(&rwlock);
}

FRAME static void in_read(void) {
    char line[2];
    later(send_line);
    CHECK(read(ends[0], line, 2) == 2);
}

FRAME static void in_write(void) {
    later(drain);
    CHECK(write(ends[1], large, LARGE) == LARGE);
}

FRAME static void in_fprintf(void) {
    FILE *stream = fdopen(dup(ends[1]), "w");
    later(drain);
    CHECK(fprintf(stream, "%*d", LARGE, 1) == LARGE);
    fclose(stream);
}

FRAME static void in_fscanf(void) {
    int number;
    FILE *stream = popen("sleep 0.1; echo 7", "r");
    CHECK(fscanf(stream, "%d", &number) == 1 && number == 7);
    pclose(stream);
}

FRAME static void in_poll(void) { CHECK(poll(NULL, 0, WAIT_MS) == 0); }

FRAME static void in_epoll(void) {
    struct epoll_event event;
    CHECK(epoll_wait(epoll_create1(0), &event, 1, WAIT_MS) == 0);
}

FRAME static void in_semaphore(void) {
    later(post);
    CHECK(sem_wait(&semaphore) == 0);
}

FRAME static void in_condition(void) {
    later(announce);
    pthread_mutex_lock(&mutex);
    while (!is_ready) pthread_cond_wait(&condition, &mutex);
    pthread_mutex_unlock(&mutex);
}

FRAME static void in_barrier(void) {
    later(hold_locks);
    pthread_barrier_wait(&barrier);
}

FRAME static void in_mutex(void) { CHECK(pthread_mutex_lock(&mutex) == 0); }
FRAME static void in_rwlock(void) { CHECK(pthread_rwlock_rdlock(&rwlock) == 0); }
FRAME static void in_join(void) { CHECK(pthread_join(later(nothing), NULL) == 0); }

FRAME static void in_futex(void) {
    int word = 0;
    CHECK(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &WAIT) == -1 && errno == ETIMEDOUT);
}

FRAME static void in_waitpid(void) {
    pid_t child = fork();
    if (child == 0) _exit(execlp("sleep", "sleep", "0.1", NULL));
    CHECK(waitpid(child, NULL, 0) == child);
}

FRAME static void in_system(void) { CHECK(system("sleep 0.1") == 0); }

FRAME static void in_sigtimedwait(void) {
    sigset_t none;
    sigemptyset(&none);
    CHECK(sigtimedwait(&none, NULL, &WAIT) == -1 && errno == EAGAIN);
}

int main(void) {
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    sem_init(&semaphore, 0, 0);
    pthread_barrier_init(&barrier, NULL, 2);
    TIMED(in_read);
    TIMED(in_write);
    TIMED(in_fprintf);
    TIMED(in_fscanf);
    TIMED(in_poll);
    TIMED(in_epoll);
    TIMED(in_semaphore);
    TIMED(in_condition);
    TIMED(in_barrier);
    TIMED(in_mutex);
    TIMED(in_rwlock);
    TIMED(in_join);
    TIMED(in_futex);
    TIMED(in_waitpid);
    TIMED(in_system);
    TIMED(in_sigtimedwait);
}
