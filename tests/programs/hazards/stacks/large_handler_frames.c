/* Handlers that need much stack: on the thread's own, where no alternate one was set, and on a
   large alternate one. */
#include "../hazard.h"

enum { FRAME_BYTES = 2 << 20 };
static volatile int calls;

FRAME static void use_much_stack(int signal) {
    volatile char used[FRAME_BYTES];
    for (int i = COUNT(used) - 1; i >= 0; i -= 1024) {
        used[i] = 1;
    }
    BURN(0.01);
    calls++;
}

static void raise_each(int flags) {
    const int signals[] = {SIGUSR1, SIGURG};
    for (int i = 0; i < COUNT(signals); i++) {
        calls = 0;
        handle(signals[i], use_much_stack, flags);
        CHECK(raise(signals[i]) == 0 && calls == 1);
    }
}

int main(void) {
    raise_each(0);
    raise_each(SA_ONSTACK);
    stack_t own = {.ss_sp = map_stack(2 * FRAME_BYTES), .ss_size = 2 * FRAME_BYTES};
    CHECK(sigaltstack(&own, NULL) == 0);
    raise_each(SA_ONSTACK);
    spent(0.06, "main;use_much_stack");
}
