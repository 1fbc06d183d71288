/* Forks while other threads hold malloc's and the loader's locks, and start threads. */
#include <link.h>
#include <malloc.h>
#include <semaphore.h>

#include "../hazard.h"

static volatile int finished;
static volatile long allocations;
static sem_t holding, release;

static void *nothing(void *unused) { return unused; }

static void *allocate(void *unused) {
    while (!finished) {
        void *volatile block = malloc(5000 + allocations++ % 5000);
        free(block);
        if (allocations % 512 == 0) {
            in_thread(nothing);
            handle(SIGURG, SIG_DFL, 0);
        }
    }
    return unused;
}

static int hold(struct dl_phdr_info *module, size_t size, void *unused) {
    sem_post(&holding);
    sem_wait(&release);
    return 1;
}

static void *hold_the_loaders_lock(void *unused) {
    dl_iterate_phdr(hold, NULL);
    return unused;
}

static void *use_both(void *unused) {
    handle(SIGURG, SIG_IGN, 0);
    BURN(0.001);
    return strdup("allocated");
}

int main(void) {
    mallopt(M_ARENA_MAX, 1);
    sem_init(&holding, 0, 0);
    sem_init(&release, 0, 0);
    pthread_t allocators[] = {start_thread(allocate, NULL), start_thread(allocate, NULL)};
    pthread_t holder = start_thread(hold_the_loaders_lock, NULL);
    sem_wait(&holding);
    for (int round = 0; round < 20; round++) {
        for (long before = allocations; allocations == before;) {
            sched_yield();
        }
        in_child(use_both);
    }
    finished = 1;
    join(allocators[0]);
    join(allocators[1]);
    in_child(worker);
    sem_post(&release);
    join(holder);
}
