/* unshare(CLONE_NEWUSER) needs a process with one thread. Its child is then process 1. */
#include "../hazard.h"

static void *be_first(void *unused) {
    CHECK(getpid() == 1);
    WANDER();
    return unused;
}

static void *enter_namespaces(void *unused) {
    CHECK(process_status("Threads:") == 1);
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) {
        CHECK(errno != EINVAL);
        _exit(77);
    }
    in_child(be_first);
    return unused;
}

int main(void) {
    WORK();
    /* Two processes of one job get the same id. */
    pid_t child = fork();
    if (child == 0) {
        enter_namespaces(NULL);
        _exit(0);
    }
    if (status_of(child) == W_EXITCODE(77, 0)) {
        skip("user namespaces are denied");
    }
    enter_namespaces(NULL);
}
