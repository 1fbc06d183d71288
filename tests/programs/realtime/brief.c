/* Makes thousands of waits that are each too short for a walk, among calls that never wait. */
#include "burn.h"
#include "timed.h"
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

FRAME static void naps(void) {
    int sink = open("/dev/null", O_WRONLY);
    prctl(PR_SET_TIMERSLACK, 1);
    for (double until = wall_seconds() + 0.5; wall_seconds() < until;) {
        CHECK(usleep(40) == 0);
        CHECK(write(sink, "x", 1) == 1);
    }
}

int main(void) { TIMED(naps); }
