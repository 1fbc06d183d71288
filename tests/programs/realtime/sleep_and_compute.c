/* Sleeps for a second in one function and computes for a second in another. */
#include "burn.h"
#include "timed.h"

FRAME static void sleeper(void) { CHECK(nanosleep(&(struct timespec){1, 0}, NULL) == 0); }

FRAME static void worker(void) { BURN(1.0); }

int main(void) {
    TIMED(sleeper);
    TIMED(worker);
}
