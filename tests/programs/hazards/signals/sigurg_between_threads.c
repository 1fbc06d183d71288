/* Sends our signal to a busy thread and waits for each to arrive, as a runtime does to preempt it. */
#include <semaphore.h>

#include "../hazard.h"

static sem_t arrived;
static volatile int finished;

static void acknowledge(int signal) { sem_post(&arrived); }

static void *stay_busy(void *unused) {
    while (!finished) {
        SPIN(1000);
        sched_yield();
    }
    WORK();
    return unused;
}

int main(void) {
    sem_init(&arrived, 0, 0);
    handle(SIGURG, acknowledge, 0);
    pthread_t busy = start_thread(stay_busy, NULL);
    for (time_t end = time(NULL) + 2, sent = 0; sent < 10000 && time(NULL) < end; sent++) {
        struct timespec deadline = {time(NULL) + 20, 0};
        CHECK(pthread_kill(busy, SIGURG) == 0 && sem_timedwait(&arrived, &deadline) == 0);
    }
    finished = 1;
    join(busy);
    CHECK(sem_trywait(&arrived) == -1);
}
