/* It has no child, thread or SIGCHLD but its own. */
#include "../hazard.h"

static volatile int deaths;
static void count(int signal) { deaths++; }

static void see_no_child(void) {
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
    CHECK(process_status("Threads:") == 1);
}

int main(void) {
    handle(SIGCHLD, count, SA_RESTART);
    see_no_child();
    WANDER();
    in_child(worker);
    see_no_child();
    CHECK(deaths == 1);
}
