/* A vfork child shares its parent's memory. What it does there must leave the parent as it was. */
#include "../hazard.h"

static volatile int calls;
static void count(int signal) { calls++; }

static int run(const char *program) {
    pid_t child = vfork();
    if (child == 0) {
        /* As Python's subprocess and Java's ProcessBuilder do. */
        handle(SIGURG, SIG_DFL, 0);
        change_mask(SIG_BLOCK, all_signals());
        execl(program, program, "child", NULL);
        _exit(9);
    }
    return status_of(child);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        CHECK(is_blocked(SIGURG));
        worker(NULL);
        return 0;
    }
    handle(SIGURG, count, 0);
    CHECK(run(argv[0]) == 0 && run("/no/such/program") == W_EXITCODE(9, 0));
    CHECK(!is_blocked(SIGURG) && raise(SIGURG) == 0 && calls == 1);
    WANDER();
}
