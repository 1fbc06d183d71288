// Compiled once for each ENTRY. Each has its own `step`, which GCC splits into a hot and a cold part.
#include "burn.h"

__attribute__((cold, noipa)) static void rarely(void) { __asm__ volatile(""); }

FRAME static void step(int is_rare) {
    BURN(SECONDS);
    if (is_rare) {
        rarely();
        BURN(SECONDS);
    }
}

FRAME void ENTRY(void) { step(1); }

#ifdef MAIN
void other(void);

int main(void) {
    ENTRY();
    other();
}
#endif
