/* errno at the start of main and of a thread, across samples, and across wrapped calls. */
#include "../hazard.h"

static void *keep_errno(void *unused) {
    CHECK(errno == 0);
    errno = EDOM;
    WANDER();
    change_mask(SIG_BLOCK, all_signals());
    handle(SIGURG, SIG_IGN, 0);
    CHECK(errno == EDOM);
    return unused;
}

int main(void) {
    CHECK(errno == 0);
    in_thread(keep_errno);
    in_child(keep_errno);
    CHECK(errno == 0);
}
