/* Handlers that need much stack. Each runs on the stack that it would alone, with all of its room. */
#include "../hazard.h"

enum { LARGE_BYTES = 2 << 20 };
static volatile int calls;
static volatile uintptr_t frame;

FRAME static void use_much_stack(int signal) {
    volatile char used[LARGE_BYTES];
    for (int i = COUNT(used) - 1; i >= 0; i -= 1024) {
        used[i] = 1;
    }
    /* On aarch64 the frame's address lies below its variables. */
    frame = (uintptr_t)used + LARGE_BYTES;
    BURN(0.01);
    calls++;
}

/* The handler must run just below `top`. */
FRAME static void raise_below(const char *top, int signal, int flags) {
    struct sigaction installed;
    calls = 0;
    handle(signal, use_much_stack, flags);
    CHECK(raise(signal) == 0 && calls == 1);
    CHECK((uintptr_t)top - frame < 1 << 16);
    CHECK(sigaction(signal, NULL, &installed) == 0 && installed.sa_handler == use_much_stack);
    CHECK(sysv_signal(signal, SIG_DFL) == use_much_stack);
}

FRAME static void *raise_all(void *unused) {
    const char *here = __builtin_frame_address(0);
    stack_t own = {.ss_sp = map_stack(2 * LARGE_BYTES), .ss_size = 2 * LARGE_BYTES};
    raise_below(here, SIGUSR1, SA_ONSTACK);
    raise_below(here, SIGURG, SA_ONSTACK);
    CHECK(sigaltstack(&own, NULL) == 0);
    raise_below(here, SIGUSR1, 0);
    raise_below(here, SIGURG, 0);
    raise_below((char *)own.ss_sp + own.ss_size, SIGUSR1, SA_ONSTACK);
    raise_below((char *)own.ss_sp + own.ss_size, SIGURG, SA_ONSTACK);
    spent(0.06, "raise_all;use_much_stack");
    return unused;
}

int main(void) {
    in_thread(raise_all);
    raise_all(NULL);
    handle(SIGUSR1, use_much_stack, SA_ONSTACK);
    CHECK(signal(SIGUSR1, SIG_DFL) == use_much_stack);
}
