/* Computes in a handler that has used up its alternate stack, of both kinds. */
#include <alloca.h>

#include "../hazard.h"

enum { AUTODISARM = (int)(1u << 31), SPARE_BYTES = 700 };
static stack_t own;

FRAME static void fill_and_work(int signal) {
    // cppcheck-suppress allocaCalled
    volatile char *filler = alloca((char *)&signal - (char *)own.ss_sp - SPARE_BYTES);
    *filler = 1;
    CHECK(filler - (char *)own.ss_sp <= SPARE_BYTES);
    work();
}

int main(void) {
    handle(SIGUSR1, fill_and_work, SA_ONSTACK);
    for (int kind = 0; kind < 2; kind++) {
        stack_t after;
        own = (stack_t){map_stack(1 << 17), kind ? AUTODISARM : 0, 1 << 17};
        if (sigaltstack(&own, NULL) == 0) {
            CHECK(raise(SIGUSR1) == 0);
            CHECK(sigaltstack(NULL, &after) == 0 && after.ss_sp == own.ss_sp);
            CHECK(after.ss_flags == own.ss_flags);
            spent(WORK_SECONDS, "main;fill_and_work;work");
        }
    }
}
