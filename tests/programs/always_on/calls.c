/* Waits very briefly, very often, so that a trace of REALTIME grows fast. */
#include <sys/prctl.h>
#include <time.h>

#include "burn.h"

static const struct timespec MOMENT = {0, 20000};

FRAME static void early(void) {
    for (int index = 0; index < 25000; index++) {
        nanosleep(&MOMENT, NULL);
    }
}

FRAME static void late(void) {
    for (int index = 0; index < 10000; index++) {
        nanosleep(&MOMENT, NULL);
    }
}

int main(void) {
    prctl(PR_SET_TIMERSLACK, 1);
    early();
    late();
    return 0;
}
