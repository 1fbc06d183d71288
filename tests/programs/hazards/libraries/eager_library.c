/* A library whose constructor starts a thread, forks and sets signals, before a preloaded
   library's constructor has run. */
#include "../hazard.h"

static pthread_t early_thread;
static volatile int calls;

static void count(int signal) { calls++; }

__attribute__((constructor)) static void start_early(void) {
    handle(SIGURG, count, 0);
    change_mask(SIG_BLOCK, only(SIGURG));
    in_child(worker);
    early_thread = start_thread(worker, NULL);
}

void finish(void) {
    join(early_thread);
    CHECK(calls == 0 && is_blocked(SIGURG));
    change_mask(SIG_UNBLOCK, only(SIGURG));
    CHECK(raise(SIGURG) == 0 && calls == 1);
}
