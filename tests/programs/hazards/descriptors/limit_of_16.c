/* More live threads than descriptors, and the program can still open all thirteen of its own. */
#include "../hazard.h"

enum { THREADS = 24 };
static pthread_barrier_t barrier;

static void *stay(void *works) {
    if (works) {
        WORK();
    }
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

int main(void) {
    CHECK(sysconf(_SC_OPEN_MAX) == 16);
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) {
        threads[i] = start_thread(stay, i == THREADS - 1 ? &barrier : NULL);
    }
    pthread_barrier_wait(&barrier);
    for (int file = 3; file < 16; file++) {
        CHECK(open("/dev/null", O_RDONLY) == file);
    }
    closefrom(3);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++) {
        join(threads[i]);
    }
}
