/* A library whose function is called NAME and has a frame of FRAME_BYTES. Two builds have the same
   layout but different unwind rules. */
#include "burn.h"

#ifndef NAME
#define NAME in_plugin
#define FRAME_BYTES 200
#endif

static __thread volatile int calls;

FRAME static void NAME(double seconds) {
    volatile char frame[FRAME_BYTES];
    frame[0] = (char)calls++;
    BURN(seconds);
    frame[1] = frame[0];
}

FRAME void run(double seconds) { NAME(seconds); }
