/* More live threads than a user's allowance of perf buffers covers. The last is measured too. */
#include "../hazard.h"

enum { THREADS = 1200 };
static pthread_barrier_t barrier;

static void *stay(void *unused) {
    pthread_barrier_wait(&barrier);
    return unused;
}

int main(void) {
    static pthread_t threads[THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 17);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], &attributes, stay, NULL) == 0);
    }
    CHECK(process_status("Threads:") == THREADS + 1);
    /* The manual's limit for a thread, which REALTIME must keep too. */
    CHECK(process_status("VmRSS:") < THREADS * 128);
    in_thread(worker);
    stay(NULL);
    for (int i = 0; i < THREADS; i++) {
        join(threads[i]);
    }
}
