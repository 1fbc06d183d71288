/* Starts threads that take nearly all of the address space that it allows itself.
   Usage: many_threads as|data */
#include "../hazard.h"

enum { THREADS = 400, STACK_BYTES = 1 << 20, SPARE_BYTES = 12 << 20 };
static pthread_barrier_t barrier;

static void *stay(void *unused) {
    pthread_barrier_wait(&barrier);
    return unused;
}

int main(int argc, char **argv) {
    static pthread_t threads[THREADS];
    int is_data = strcmp(argv[argc - 1], "data") == 0;
    rlim_t used = process_status(is_data ? "VmData:" : "VmSize:") << 10;
    set_limit(is_data ? RLIMIT_DATA : RLIMIT_AS, used + THREADS * STACK_BYTES + SPARE_BYTES);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setguardsize(&attributes, 0);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], &attributes, stay, NULL) == 0);
    }
    WORK();
    stay(NULL);
    for (int i = 0; i < THREADS; i++) {
        join(threads[i]);
    }
}
