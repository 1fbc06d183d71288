/* Starts as root, then shuts itself in an empty folder as another user. */
#include <sys/stat.h>

#include "../hazard.h"

static void *wanderer(void *unused) {
    wander(WORK_SECONDS);
    return unused;
}

int main(void) {
    WORK();
    CHECK(mkdir("jail", 0755) == 0);
    if (chroot("jail") != 0) {
        skip("only root may call chroot");
    }
    pthread_t other = start_thread(wanderer, NULL);
    CHECK(chdir("/") == 0 && setgid(65534) == 0 && setuid(65534) == 0);
    join(other);
    in_thread(wanderer);
    in_child(wanderer);
    say("done\n");
}
