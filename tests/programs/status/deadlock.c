/* Two threads each take one mutex and then want the other's. */
#include <pthread.h>
#include <stdio.h>

#include "burn.h"

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t each_has_one;

FRAME static void take_both(pthread_mutex_t *first, pthread_mutex_t *second) {
    pthread_mutex_lock(first);
    pthread_barrier_wait(&each_has_one);
    pthread_mutex_lock(second);
}

FRAME static void *deposit(void *unused) {
    take_both(&left, &right);
    return unused;
}

FRAME static void *withdraw(void *unused) {
    take_both(&right, &left);
    return unused;
}

int main(void) {
    pthread_t threads[2];
    pthread_barrier_init(&each_has_one, NULL, 2);
    pthread_create(&threads[0], NULL, deposit, NULL);
    pthread_create(&threads[1], NULL, withdraw, NULL);
    puts("ready");
    fflush(stdout);
    pthread_join(threads[0], NULL);
    return 0;
}
