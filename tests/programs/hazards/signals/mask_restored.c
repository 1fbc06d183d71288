/* The ways back to an earlier mask that pass through no call of sigprocmask. */
#include <setjmp.h>
#include <ucontext.h>

#include "../hazard.h"

static sigjmp_buf target;

static void block_all(int signal) { change_mask(SIG_BLOCK, all_signals()); }
static void unblock_all(int signal) { change_mask(SIG_UNBLOCK, all_signals()); }
static void jump(int signal) { siglongjmp(target, 1); }

static void restore_from(void (*change)(int)) {
    int was_blocked = is_blocked(SIGURG);

    handle(SIGUSR1, change, 0);
    CHECK(raise(SIGUSR1) == 0 && is_blocked(SIGURG) == was_blocked);

    if (sigsetjmp(target, 1) == 0) {
        change(0);
        siglongjmp(target, 1);
    }
    CHECK(is_blocked(SIGURG) == was_blocked);

    ucontext_t context;
    volatile int resumed = 0;
    getcontext(&context);
    if (!resumed++) {
        change(0);
        setcontext(&context);
    }
    CHECK(is_blocked(SIGURG) == was_blocked);
}

FRAME static void after_a_jump_that_keeps_the_handlers_mask(void) {
    struct sigaction action = {.sa_handler = jump, .sa_mask = all_signals()};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    if (sigsetjmp(target, 0) == 0) {
        raise(SIGUSR1);
    }
    CHECK(is_blocked(SIGURG));
    WORK();
}

int main(void) {
    restore_from(block_all);
    change_mask(SIG_BLOCK, only(SIGURG));
    restore_from(unblock_all);
    WORK();
    unblock_all(0);
    after_a_jump_that_keeps_the_handlers_mask();
}
