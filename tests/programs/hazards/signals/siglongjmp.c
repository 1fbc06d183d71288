/* Jumps out of a handler thousands of times, at whatever the signal interrupted: often a sample. */
#include <setjmp.h>

#include "../hazard.h"

static sigjmp_buf start;
static volatile int jumps;

static void jump(int signal) {
    jumps++;
    siglongjmp(start, 1);
}

FRAME static void be_interrupted(void) {
    if (sigsetjmp(start, 1) == 0) {
        set_timer(ITIMER_REAL, 97);
    }
    while (jumps < 1500) {
        wander_from(jumps, 64);
    }
    set_timer(ITIMER_REAL, 0);
}

int main(void) {
    handle(SIGALRM, jump, 0);
    be_interrupted();
    sampled("be_interrupted");
    CHECK(!is_blocked(SIGURG) && !is_blocked(SIGALRM));
    WANDER();
}
