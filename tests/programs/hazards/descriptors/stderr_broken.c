/* Its stderr is a pipe that nobody reads, where a warning would raise SIGPIPE. It never writes there. */
#include "../hazard.h"

int main(int argc, char **argv) {
    if (argc == 1) {
        int ends[2];
        CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
        CHECK(execl(argv[0], argv[0], "again", NULL) == 0);
    }
    WORK();
    set_limit(RLIMIT_FSIZE, 4096);
    wander(2 * WORK_SECONDS);
    say("survived\n");
}
