/* Five parts are serial and two parallel, so that two threads are 58% efficient. */
#include "burn.h"

int main(void) {
#pragma omp parallel for
    for (int piece = 0; piece < 10; piece++) {
        BURN(0.01);
    }
    BURN(0.25);
    return 0;
}
