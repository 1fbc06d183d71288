/* Threads with the least stack allowed, one of them on memory of the program's own. */
#include <limits.h>

#include "../hazard.h"

static void *on_small_stack(void *unused) {
    volatile char used[6000];
    for (int i = 0; i < COUNT(used); i++) {
        used[i] = 1;
    }
    work();
    return unused;
}

int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    size_t bytes = PTHREAD_STACK_MIN;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, bytes) == 0);
    CHECK(pthread_create(&thread, &attributes, on_small_stack, NULL) == 0);
    join(thread);

    char *stack = map_stack(bytes);
    CHECK(pthread_attr_setstack(&attributes, stack, bytes) == 0);
    CHECK(pthread_create(&thread, &attributes, on_small_stack, NULL) == 0);
    join(thread);
    CHECK(munmap(stack, bytes) == 0);
    spent(2 * WORK_SECONDS, "on_small_stack;work");
    WORK();
}
