/* Computes for long enough that the timer slows, and then spends a while in the kernel. */
#include "burn.h"
#include <fcntl.h>
#include <unistd.h>

FRAME static void compute(void) { BURN(0.9); }

FRAME static void load(int zeros) {
    static char buffer[1 << 20];
    FOR_SECONDS(0.1) {
        if (read(zeros, buffer, sizeof buffer) < 0) _exit(1);
    }
}

int main(void) {
    int zeros = open("/dev/zero", O_RDONLY);
    for (int round = 0; round < 3; round++) {
        compute();
        load(zeros);
    }
}
