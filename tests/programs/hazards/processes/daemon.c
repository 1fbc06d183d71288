/* Becomes a daemon, which does its work after its ancestors have gone. */
#include <sys/stat.h>

#include "../hazard.h"

int main(void) {
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0);
    pid_t first = getpid();
    CHECK(daemon(0, 1) == 0 && getpid() != first && getsid(0) == getpid());
    umask(0777);
    if (fork() != 0) {
        _exit(0);
    }
    close(ends[1]);
    CHECK(read(ends[0], &byte, 1) == 0);
    closefrom(3);
    WANDER();
    say("done\n");
}
