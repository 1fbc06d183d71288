/* Threads get the attributes that were asked for, and a refusal is passed on. */
#include <semaphore.h>

#include "../hazard.h"

static sem_t done;

static void *describe(void *unused) {
    pthread_attr_t attributes;
    size_t stack_bytes, guard_bytes;
    int detached;
    char name[16];
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    pthread_attr_getstacksize(&attributes, &stack_bytes);
    pthread_attr_getguardsize(&attributes, &guard_bytes);
    pthread_attr_getdetachstate(&attributes, &detached);
    pthread_getname_np(pthread_self(), name, sizeof name);
    say("%s: stack %zu, guard %zu, detached %d\n", name, stack_bytes, guard_bytes, detached);
    WORK();
    sem_post(&done);
    return unused;
}

int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    sem_init(&done, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1ull << 60);
    for (int round = 0; round < 100; round++) {
        CHECK(pthread_create(&thread, &attributes, describe, NULL) == EAGAIN);
    }
    pthread_attr_setstacksize(&attributes, 1 << 18);
    pthread_attr_setguardsize(&attributes, 1 << 16);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    CHECK(pthread_create(&thread, &attributes, describe, NULL) == 0 && sem_wait(&done) == 0);
}
