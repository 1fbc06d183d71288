/* Whatever alternate stack the kernel was given behind the program's back has a guard below it. */
#include "../hazard.h"

static void *look_below(void *unused) {
    stack_t real;
    int ends[2];
    CHECK(syscall(SYS_sigaltstack, NULL, &real) == 0 && pipe(ends) == 0);
    if (real.ss_flags != SS_DISABLE) {
        const char *lowest = real.ss_sp;
        CHECK(write(ends[1], lowest, 1) == 1);
        CHECK(write(ends[1], lowest - 1, 1) == -1 && errno == EFAULT);
        /* The next stack up has its own. */
        CHECK(write(ends[1], lowest + real.ss_size + 1024, 1) == -1 && errno == EFAULT);
    }
    WORK();
    return unused;
}

int main(void) {
    in_thread(look_below);
    look_below(NULL);
}
