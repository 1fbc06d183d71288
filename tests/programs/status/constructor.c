/* A library that never finishes loading. */
#include <unistd.h>

#include "burn.h"

static volatile int licence;

FRAME static void await_licence(void) {
    while (!licence) {
#ifndef SPINS
        pause();
#endif
    }
}

FRAME __attribute__((constructor)) static void start_library(void) {
    write(STDOUT_FILENO, "ready\n", 6);
    await_licence();
}
