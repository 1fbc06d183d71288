/* For a while no descriptor is free. Afterwards it must be measured again. */
#include "../hazard.h"

static void *wanderer(void *unused) {
    wander(WORK_SECONDS);
    return unused;
}

int main(void) {
    set_limit(RLIMIT_NOFILE, 16);
    while (open("/dev/null", O_RDONLY) >= 0) {
    }
    CHECK(errno == EMFILE);
    wanderer(NULL);
    in_thread(wanderer);
    in_child(wanderer);
    closefrom(3);
    WORK();
    in_thread(worker);
}
