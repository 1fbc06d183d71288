/* Carries on after execs that fail, with its other thread, mask and handler as they were. */
#include "../hazard.h"

static volatile int calls;
static void count(int signal) { calls++; }

int main(int argc, char **argv) {
    handle(SIGURG, count, 0);
    change_mask(SIG_BLOCK, only(SIGURG));
    int garbage = open("garbage", O_WRONLY | O_CREAT, 0700);
    CHECK(write(garbage, "\1\2\3\4", 4) == 4 && close(garbage) == 0);
    pthread_t other = start_thread(worker, NULL);
    for (int round = 0; round < 50; round++) {
        CHECK(execv("/no/such/program", argv) == -1 && errno == ENOENT);
        CHECK(execlp("no-such-program", "x", NULL) == -1 && (errno == ENOENT || errno == EACCES));
        CHECK(execve("/dev/null", argv, environ) == -1 && errno == EACCES);
        CHECK(execv("./garbage", argv) == -1 && errno == ENOEXEC);
    }
    join(other);
    WANDER();
    CHECK(is_blocked(SIGURG) && raise(SIGURG) == 0 && calls == 0);
    change_mask(SIG_UNBLOCK, only(SIGURG));
    CHECK(calls == 1);
}
