// Spends its time in the kind of place that its argument names.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "burn.h"

#define SECONDS 0.25
#define FOR_A_WHILE FOR_SECONDS(SECONDS)

static char other_stack[1 << 18];

FRAME void work(void) { BURN(SECONDS); }

FRAME void handler(int number) {
    (void)number;
    work();
}

FRAME void in_handler(int flags) {
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    raise(SIGUSR1);
}

FRAME void in_vdso(void) {
    struct timespec now;
    FOR_A_WHILE for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void through_plt(void) {
    FOR_A_WHILE for (int i = 0; i < 10000; i++) rand_r(&(unsigned){1});
}

FRAME void coroutine(void) { work(); }

FRAME void in_coroutine(void) {
    ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack};
    inner.uc_link = &outer;
    makecontext(&inner, coroutine, 0);
    swapcontext(&outer, &inner);
}

FRAME __attribute__((noreturn)) void never_returns(void) {
    work();
    exit(0);
}

// The table of this function knows nothing of what the assembly does to the stack.
FRAME void with_wrong_table(void) {
    long left = 1000000;
#if defined(__x86_64__)
    __asm__ volatile("sub $128, %%rsp; push $1; 1: dec %0; jnz 1b; add $136, %%rsp" : "+r"(left));
#else
    __asm__ volatile("sub sp, sp, 32; 1: subs %0, %0, 1; b.ne 1b; add sp, sp, 32" : "+r"(left)::"cc");
#endif
}

FRAME void past_wrong_table(void) { FOR_A_WHILE with_wrong_table(); }

FRAME __attribute__((constructor)) void constructor(int argc, char **argv) {
    if (argc == 2 && !strcmp(argv[1], "constructor"))
        work();
}

FRAME int main(int argc, char **argv) {
    const char *place = argc == 2 ? argv[1] : "";
    if (!strcmp(place, "handler"))
        in_handler(0);
    if (!strcmp(place, "alternate-stack"))
        in_handler(SA_ONSTACK);
    if (!strcmp(place, "vdso"))
        in_vdso();
    if (!strcmp(place, "plt"))
        through_plt();
    if (!strcmp(place, "coroutine"))
        in_coroutine();
    if (!strcmp(place, "wrong-table"))
        past_wrong_table();
    if (!strcmp(place, "exit-handler"))
        atexit(work);
    if (!strcmp(place, "noreturn"))
        never_returns();
    return 0;
}
