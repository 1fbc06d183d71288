/* Works briefly in each of many threads, one after another. */
#include <pthread.h>
#include <stddef.h>

#include "burn.h"

FRAME static void *work(void *unused) {
    BURN(0.0004);
    return unused;
}

int main(void) {
    for (int index = 0; index < 800; index++) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, NULL);
        pthread_join(thread, NULL);
    }
    return 0;
}
