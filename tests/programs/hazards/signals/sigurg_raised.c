/* Sends itself our signal without pause. A pending sample must not swallow one. */
#include "../hazard.h"

static volatile long calls;
static void count(int signal) { calls++; }

FRAME static void raise_often(void) {
    long sent = 0;
    FOR_SECONDS(0.2) {
        CHECK(raise(SIGURG) == 0 && calls == ++sent);
        CHECK(pthread_kill(pthread_self(), SIGURG) == 0 && calls == ++sent);
        CHECK(tgkill(getpid(), gettid(), SIGURG) == 0 && calls == ++sent);
        CHECK(pthread_sigqueue(pthread_self(), SIGURG, (union sigval){0}) == 0 && calls == ++sent);
        CHECK(kill(getpid(), SIGURG) == 0 && calls == ++sent);
    }
    sampled(__func__);
}

int main(void) {
    handle(SIGURG, count, 0);
    raise_often();
    WORK();
}
