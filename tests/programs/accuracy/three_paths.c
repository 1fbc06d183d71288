/* One leaf, reached by three paths for 50%, 30% and 20% of its time.
   Usage: three_paths compute|read SECONDS */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

enum { ROUNDS = 4 };

static int zeroes = -1;

FRAME static void leaf(double seconds) {
    static char buffer[1 << 20];
    if (zeroes < 0) {
        BURN(seconds);
        return;
    }
    FOR_SECONDS(seconds) {
        for (int i = 0; i < 4; i++) {
            if (read(zeroes, buffer, sizeof buffer) != sizeof buffer) {
                exit(1);
            }
        }
    }
}

FRAME static void half(double seconds) { leaf(0.5 * seconds); }
FRAME static void three_tenths(double seconds) { leaf(0.3 * seconds); }
FRAME static void fifth(double seconds) { leaf(0.2 * seconds); }

int main(int argc, char **argv) {
    if (argc != 3) {
        return 2;
    }
    if (strcmp(argv[1], "read") == 0) {
        zeroes = open("/dev/zero", O_RDONLY);
    }
    double seconds = atof(argv[2]) / ROUNDS;
    for (int round = 0; round < ROUNDS; round++) {
        half(seconds);
        three_tenths(seconds);
        fifth(seconds);
    }
    return 0;
}
