/* The least program with a private function, an inlined call and a line to find. */
#include "burn.h"

static inline __attribute__((always_inline)) void inner(void) {
    BURN(0.05); /* hot line */
}

FRAME static void outer(void) { inner(); }

int main(void) {
    outer();
    return 0;
}
