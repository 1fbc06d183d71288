/* C11 threads, which libc starts without calling pthread_create by name. */
#include <threads.h>

#include "../hazard.h"

static int returning(void *unused) {
    WORK();
    return -7;
}

static int exiting(void *unused) {
    WORK();
    thrd_exit(8);
}

int main(void) {
    thrd_t thread;
    int result;
    CHECK(thrd_create(&thread, returning, NULL) == thrd_success);
    CHECK(thrd_join(thread, &result) == thrd_success && result == -7);
    CHECK(thrd_create(&thread, exiting, NULL) == thrd_success);
    CHECK(thrd_join(thread, &result) == thrd_success && result == 8);
}
