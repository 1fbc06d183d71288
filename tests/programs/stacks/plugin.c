// Built twice, with the same instructions at the same offsets but for the size of a frame.
#include "burn.h"

FRAME static void work(void) { BURN(0.2); }

FRAME void NAME(void) {
    volatile char frame[SIZE];
    frame[0] = 0;
    work();
    frame[1] = frame[0];
}
