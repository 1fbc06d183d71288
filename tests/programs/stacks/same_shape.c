/* Two deep stacks that differ in one outer frame alone, and take turns. */
#include <alloca.h>

#include "burn.h"

FRAME static void in_left(void) { SPIN(300000); }

FRAME static void in_right(void) { SPIN(300000); }

FRAME static void descend(int depth, void (*leaf)(void)) {
#ifdef WITH_ALLOCA
    *(volatile char *)alloca(depth + 1) = 0;
#endif
    if (depth > 0) {
        descend(depth - 1, leaf);
    } else {
        leaf();
    }
}

FRAME static void left(void) { descend(100, in_left); }

FRAME static void right(void) { descend(100, in_right); }

int main(void) {
    FOR_SECONDS(0.4) {
        left();
        right();
    }
    return 0;
}
