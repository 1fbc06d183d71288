/* Closes stderr, so that its data file gets descriptor 2, and then gives cause for a warning. */
#include <sys/stat.h>

#include "../hazard.h"

int main(void) {
    WORK();
    close(STDERR_FILENO);
    CHECK(open("data", O_WRONLY | O_CREAT, 0600) == STDERR_FILENO);
    set_limit(RLIMIT_FSIZE, 4096);
    wander(2 * WORK_SECONDS);
    struct stat status;
    CHECK(fstat(STDERR_FILENO, &status) == 0);
    say("the data file has %ld bytes\n", (long)status.st_size);
}
