/* Binds glibc's older kind of condition variable, as a program built for old systems may. */
#include "burn.h"
#include "timed.h"
#include <pthread.h>
#include <unistd.h>

#ifdef __x86_64__
__asm__(".symver pthread_cond_wait, pthread_cond_wait@GLIBC_2.2.5");
__asm__(".symver pthread_cond_signal, pthread_cond_signal@GLIBC_2.2.5");
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

static void *announce(void *unused) {
    usleep(100000);
    pthread_mutex_lock(&mutex);
    pthread_cond_signal(&condition);
    pthread_mutex_unlock(&mutex);
    return unused;
}

FRAME static void in_condition(void) {
    pthread_t thread;
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, announce, NULL);
    CHECK(pthread_cond_wait(&condition, &mutex) == 0);
}

int main(void) { TIMED(in_condition); }
