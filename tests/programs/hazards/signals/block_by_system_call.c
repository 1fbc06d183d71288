/* Blocks every signal behind libc's back. That time must show as unsampled, not under a neighbour. */
#include "../hazard.h"

static uint64_t set_kernel_mask(uint64_t mask) {
    uint64_t old;
    CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof mask) == 0);
    return old;
}

FRAME static void hidden(void) { BURN(0.1); }
FRAME static void before(void) { WORK(); }
FRAME static void after(void) { WORK(); }

int main(void) {
    before();
    uint64_t old = set_kernel_mask(~0ull);
    CHECK(is_blocked(SIGURG));
    hidden();
    set_kernel_mask(old);
    CHECK(!is_blocked(SIGURG));
    after();
    /* It ends like this, too. */
    set_kernel_mask(~0ull);
    hidden();
    spent(0.2, "[unsampled]");
}
