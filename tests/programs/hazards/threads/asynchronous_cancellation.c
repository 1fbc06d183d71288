/* Cancels threads at any instruction, which is often inside a sample. Their clean-up must run. */
#include <semaphore.h>

#include "../hazard.h"

enum { THREADS = 100 };
static sem_t started;
static int cleaned;

static void clean(void *unused) { cleaned++; }

FRAME static void wander_for_ever(uint64_t turns) {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (; turns; turns *= 3) {
        wander_from(turns, 64);
    }
}

static void *victim(void *seed) {
    /* Through a pointer, so that the compiler keeps the clean-up for this call. */
    void (*volatile endless)(uint64_t) = wander_for_ever;
    pthread_cleanup_push(clean, NULL);
    sem_post(&started);
    endless((uintptr_t)seed);
    pthread_cleanup_pop(0);
    return NULL;
}

int main(void) {
    sem_init(&started, 0, 0);
    for (uintptr_t i = 0; i < THREADS; i++) {
        pthread_t thread = start_thread(victim, (void *)(2 * i + 1));
        sem_wait(&started);
        usleep(900 + 3 * i);
        CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED);
    }
    CHECK(cleaned == THREADS);
    sampled("victim");
    WANDER();
}
