/* Handlers that need much stack. One for SIGURG, or one that asks for an alternate stack where there
   is none, gets the 256 KB that the manual states. Any other gets all that it would alone. */
#include "../hazard.h"

enum { STATED_BYTES = 200 << 10, LARGE_BYTES = 2 << 20 };
static volatile int calls, frame_bytes;

FRAME static void use_much_stack(int signal) {
    volatile char used[frame_bytes];
    for (int i = COUNT(used) - 1; i >= 0; i -= 1024) {
        used[i] = 1;
    }
    BURN(0.01);
    calls++;
}

static void raise_needing(int bytes, int signal, int flags) {
    calls = 0;
    frame_bytes = bytes;
    handle(signal, use_much_stack, flags);
    CHECK(raise(signal) == 0 && calls == 1);
}

int main(void) {
    raise_needing(LARGE_BYTES, SIGUSR1, 0);
    raise_needing(STATED_BYTES, SIGURG, 0);
    raise_needing(STATED_BYTES, SIGUSR1, SA_ONSTACK);
    stack_t own = {.ss_sp = map_stack(2 * LARGE_BYTES), .ss_size = 2 * LARGE_BYTES};
    CHECK(sigaltstack(&own, NULL) == 0);
    raise_needing(LARGE_BYTES, SIGUSR1, SA_ONSTACK);
    raise_needing(LARGE_BYTES, SIGURG, SA_ONSTACK);
    spent(0.05, "main;use_much_stack");
}
