/* Computes, sleeps and computes again for 0.3 s each. Given an argument, it then says so and waits
   to be killed. */
#include "burn.h"
#include <stdio.h>
#include <unistd.h>

FRAME static void first(void) { BURN(0.3); }
FRAME static void idle(void) { usleep(300000); }
FRAME static void second(void) { BURN(0.3); }

int main(int argc, char **argv) {
    first();
    idle();
    second();
    if (argc > 1) {
        fputs("waiting\n", stderr);
        pause();
    }
}
