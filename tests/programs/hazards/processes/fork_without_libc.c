/* Children that no fork handler hears of. They must not write into their parent's profile. */
#include "../hazard.h"

static void *unannounced(void *unused) {
    BURN(0.01);
    return unused;
}

static int carry_on(void *unused) {
    change_mask(SIG_BLOCK, all_signals());
    in_thread(unannounced);
    exit(3);
}

static int share_memory(void *unused) {
    handle(SIGURG, SIG_IGN, 0);
    _exit(3);
}

int main(void) {
    WORK();
    char *stack = map_stack(1 << 20) + (1 << 20);
    pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        worker(NULL);
        syscall(SYS_exit_group, 3);
    }
    CHECK(status_of(child) == W_EXITCODE(3, 0));
    CHECK(status_of(clone(carry_on, stack, SIGCHLD, NULL)) == W_EXITCODE(3, 0));
    child = clone(share_memory, stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
    CHECK(status_of(child) == W_EXITCODE(3, 0) && signal(SIGURG, SIG_DFL) == SIG_DFL);
#if __GLIBC_PREREQ(2, 34)
    if ((child = _Fork()) == 0) {
        worker(NULL);
        _exit(0);
    }
    CHECK(status_of(child) == 0);
#endif
    WANDER();
}
