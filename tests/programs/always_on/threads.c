/* Works briefly in each of many threads, one after another, and then for long in one, and is killed. */
#include <pthread.h>
#include <signal.h>
#include <stddef.h>

#include "burn.h"

FRAME static void *work(void *unused) {
    BURN(0.0004);
    return unused;
}

FRAME static void *solve(void *unused) {
    BURN(0.5);
    return unused;
}

int main(void) {
    for (int index = 0; index < 800; index++) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, NULL);
        pthread_join(thread, NULL);
    }
    pthread_t last;
    pthread_create(&last, NULL, solve, NULL);
    pthread_join(last, NULL);
    return raise(SIGKILL);
}
