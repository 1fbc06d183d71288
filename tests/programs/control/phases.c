/* Computes in three functions, and wants only the second sampled, on both of its threads. */
#include "burn.h"
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#if defined(LINKED_WITH_STUBS)
void hpctoolkit_sampling_start(void);
void hpctoolkit_sampling_stop(void);
int hpctoolkit_sampling_is_active(void);
#else
#include <hpctoolkit.h>
#endif

static pthread_barrier_t phase;

FRAME static void before(void) { BURN(0.05); usleep(100000); }
FRAME static void wanted(void) { BURN(0.1); }
FRAME static void after(void) { BURN(0.05); usleep(100000); }

static void switch_together(int is_leader, void (*action)(void)) {
    pthread_barrier_wait(&phase);
    if (is_leader) {
        action();
        printf("%d", hpctoolkit_sampling_is_active());
    }
    pthread_barrier_wait(&phase);
}

static void *run(void *is_leader) {
    before();
    switch_together(is_leader != NULL, hpctoolkit_sampling_start);
    wanted();
    switch_together(is_leader != NULL, hpctoolkit_sampling_stop);
    after();
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_barrier_init(&phase, NULL, 2);
    pthread_create(&thread, NULL, run, NULL);
    run(&thread);
    return pthread_join(thread, NULL);
}
