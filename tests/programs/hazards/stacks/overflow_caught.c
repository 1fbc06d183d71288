/* Overflows its stack and recovers on an alternate one, as language runtimes do. */
#include <setjmp.h>

#include "../hazard.h"

static sigjmp_buf recovery;

static void recover(int signal) { siglongjmp(recovery, 1); }

FRAME static void descend(volatile char *above) {
    volatile char frame[200];
    frame[0] = *above;
    SPIN(300);
    if (frame[0]) {
        descend(frame);
    }
}

static void *overflow_often(void *unused) {
    stack_t own = {.ss_sp = map_stack(1 << 16), .ss_size = 1 << 16};
    CHECK(sigaltstack(&own, NULL) == 0);
    for (volatile int round = 0; round < 3; round++) {
        if (sigsetjmp(recovery, 1) == 0) {
            descend("endless");
            CHECK(0);
        }
    }
    WORK();
    return unused;
}

int main(void) {
    set_limit(RLIMIT_STACK, 8 << 20);
    handle(SIGSEGV, recover, SA_ONSTACK);
    in_thread(overflow_often);
    overflow_often(NULL);
    sampled("main;descend");
}
