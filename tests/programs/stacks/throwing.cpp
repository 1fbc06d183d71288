// Does nothing but throw through two frames.
#include "burn.h"

extern "C" {
FRAME void thrower() { throw 1; }

FRAME void middle() { thrower(); }

FRAME void catcher() {
    try {
        middle();
    } catch (int) {
    }
}
}

int main() {
    for (int count = 0; count < 200000; count++) {
        catcher();
    }
}
