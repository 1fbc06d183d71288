/* Computes, masks signals and takes one while its thread is being torn down. */
#include <limits.h>

#include "../hazard.h"

static pthread_key_t key;
static volatile int rounds, calls;

static void count(int signal) { calls++; }

FRAME static void destructor(void *value) {
    if (rounds++ == 0) {
        WORK();
    }
    change_mask(SIG_BLOCK, only(SIGURG));
    CHECK(raise(SIGURG) == 0 && calls == rounds - 1 && is_blocked(SIGURG));
    change_mask(SIG_UNBLOCK, only(SIGURG));
    BURN(0.003);
    pthread_setspecific(key, value);
}

static void *set_key(void *unused) {
    pthread_setspecific(key, &key);
    return unused;
}

int main(void) {
    handle(SIGURG, count, SA_ONSTACK);
    CHECK(pthread_key_create(&key, destructor) == 0);
    in_thread(set_key);
    CHECK(rounds == PTHREAD_DESTRUCTOR_ITERATIONS && calls == rounds);
}
