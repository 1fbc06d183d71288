/* Its own SIGURG stays pending while blocked, and arrives when any call unblocks it. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "../hazard.h"

static volatile int calls;
static void count(int signal) { calls++; }

static int is_pending(void) {
    sigset_t pending;
    CHECK(sigpending(&pending) == 0);
    return sigismember(&pending, SIGURG);
}

static void *see_none_pending(void *unused) {
    change_mask(SIG_UNBLOCK, only(SIGURG));
    CHECK(calls == 0);
    return unused;
}

#define INTERRUPTS(call)                                                                           \
    (calls = 0, raise(SIGURG), CHECK((call) == -1 && errno == EINTR),                              \
     CHECK(calls == 1 && is_blocked(SIGURG)))

int main(void) {
    handle(SIGURG, count, SA_RESTART);
    change_mask(SIG_BLOCK, only(SIGURG));
    CHECK(raise(SIGURG) == 0 && raise(SIGURG) == 0);
    work();
    CHECK(calls == 0 && is_pending());
    in_child(see_none_pending);
    in_thread(see_none_pending);
    change_mask(SIG_UNBLOCK, only(SIGURG));
    CHECK(calls == 1 && !is_pending());

    change_mask(SIG_BLOCK, only(SIGURG));
    sigset_t other = only(SIGUSR1);
    struct timespec long_enough = {10, 0};
    struct epoll_event event;
    INTERRUPTS(ppoll(NULL, 0, &long_enough, &other));
    INTERRUPTS(pselect(0, NULL, NULL, NULL, &long_enough, &other));
    INTERRUPTS(epoll_pwait(epoll_create1(0), &event, 1, 10000, &other));
    INTERRUPTS(sigsuspend(&other));

    CHECK(raise(SIGURG) == 0 && signal(SIGURG, SIG_IGN) == count && !is_pending());
    in_thread(worker);
}
