// Functions that GCC splits and copies.
#include "burn.h"

volatile int is_wanted = 1;

// Its test is inlined in its callers, and the rest becomes `split.part.0`.
void split(int wanted) {
    if (__builtin_expect(wanted, 0)) {
        BURN(0.02);
        BURN(0.02);
    }
}

__attribute__((noinline)) static void specialised(double seconds) { BURN(seconds); }

#ifdef __x86_64__
__attribute__((target_clones("default", "avx2")))
#endif
__attribute__((noinline)) void dispatched(void) { BURN(0.04); }

FRAME void again(void) { split(is_wanted); }

int main(void) {
    split(is_wanted);
    again();
    specialised(0.04);
    dispatched();
}
