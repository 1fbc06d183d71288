#include "../hazard.h"

static void *unseen(void *unused) {
    BURN(4 * WORK_SECONDS);
    return unused;
}

void run(void) { in_thread(unseen); }
