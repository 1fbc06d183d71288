/* Has its own alternate stack, with just the room that its own handler needs. */
#include <sys/auxv.h>

#include "../hazard.h"

static stack_t own;
static volatile int calls;

FRAME static void on_own_stack(int signal) {
    stack_t now;
    CHECK((size_t)((char *)&now - (char *)own.ss_sp) < own.ss_size);
    CHECK(sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_ONSTACK && now.ss_sp == own.ss_sp);
    CHECK(sigaltstack(&own, NULL) == -1 && errno == EPERM);
    work();
    calls++;
}

static void *use_own_stack(void *unused) {
    stack_t old, off = {.ss_flags = SS_DISABLE};
    own.ss_size = (getauxval(AT_MINSIGSTKSZ) ?: 4096) + 1024;
    own.ss_sp = map_stack(own.ss_size);
    CHECK(sigaltstack(&own, &old) == 0 && old.ss_flags == SS_DISABLE);
    WORK();
    calls = 0;
    CHECK(raise(SIGUSR1) == 0 && calls == 1);
    spent(WORK_SECONDS, "on_own_stack>work");
    CHECK(sigaltstack(&off, &old) == 0 && old.ss_sp == own.ss_sp && old.ss_size == own.ss_size);
    CHECK(munmap(own.ss_sp, own.ss_size) == 0);
    WORK();
    return unused;
}

int main(void) {
    handle(SIGUSR1, on_own_stack, SA_ONSTACK);
    in_thread(use_own_stack);
    use_own_stack(NULL);
}
