/* Leaves waits by every way but returning, and waits where a wrapper has little to work with. */
#include "burn.h"
#include "timed.h"
#include <climits>
#include <csetjmp>
#include <csignal>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static int unwound;
static sigjmp_buf escape;

struct Guard {
    ~Guard() { unwound++; }
};

FRAME static void *until_cancelled(void *stream) {
    Guard guard;
    if (stream) fgetc(static_cast<FILE *>(stream));
    for (;;) pause();
}

static void cancel(FILE *stream) {
    pthread_t thread;
    pthread_create(&thread, nullptr, until_cancelled, stream);
    usleep(100000);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
}

FRAME static void until_jumped_out() {
    signal(SIGALRM, [](int) { siglongjmp(escape, 1); });
    if (sigsetjmp(escape, 1) == 0) {
        ualarm(200000, 0);
        pause();
    }
}

FRAME static void compute_afterwards() { BURN(0.1); }

FRAME static void around_a_handler_that_waits() {
    signal(SIGALRM, [](int) { usleep(50000); });
    ualarm(50000, 0);
    timespec left = {0, 200000000};
    while (nanosleep(&left, &left) != 0) {}
}

FRAME static void after_vfork() {
    if (vfork() == 0) _exit(close(STDIN_FILENO));
    wait(nullptr);
    usleep(100000);
}

static void *on_a_small_stack(void *) {
    volatile char used[6000] = {};
    usleep(1000 + used[0]);
    return nullptr;
}

FRAME static void *until_the_exit(void *) {
    for (;;) pause();
}

int main() {
    int ends[2];
    CHECK(pipe(ends) == 0);
    cancel(nullptr);
    cancel(fdopen(ends[0], "r"));
    CHECK(unwound == 2);
    TIMED(until_jumped_out);
    compute_afterwards();
    TIMED(around_a_handler_that_waits);
    TIMED(after_vfork);

    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    CHECK(pthread_create(&thread, &small, on_a_small_stack, nullptr) == 0);
    pthread_join(thread, nullptr);

    pthread_create(&thread, nullptr, until_the_exit, nullptr);
    usleep(300000);
}
