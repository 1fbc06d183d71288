/* Two POSIX threads beside the main one. */
#include <pthread.h>

#include "loop.h"

static void *worker(void *unused) {
    short_loop("worker");
    return unused;
}

int main(void) {
    pthread_t workers[2];
    for (int i = 0; i < 2; i++) {
        if (pthread_create(&workers[i], NULL, worker, NULL) != 0) {
            return 1;
        }
    }
    long_loop("main");
    for (int i = 0; i < 2; i++) {
        pthread_join(workers[i], NULL);
    }
    expect_count("threads", 3);
    return 0;
}
