/* Ever-new call paths, as in branch and bound. paths SECONDS SITES: with 2 sites it is plain
   recursion, and with 12 there are too many orders for folding to help. */
#include <stdlib.h>

#include "burn.h"

static unsigned long state = 88172645463325252;
static int sites;
static volatile long sink;

#define SITE(number)                                                                               \
    case number:                                                                                   \
        search(depth - 1);                                                                         \
        __asm__ volatile("# " #number);                                                            \
        sink += number;                                                                            \
        break;

FRAME static void leaf(void) { SPIN(5000); }

FRAME static void search(int depth) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    switch (depth ? (int)(state % sites) : -1) {
        SITE(0) SITE(1) SITE(2) SITE(3) SITE(4) SITE(5)
        SITE(6) SITE(7) SITE(8) SITE(9) SITE(10) SITE(11)
    default:
        leaf();
    }
}

FRAME static void early(double seconds) {
    FOR_SECONDS(seconds) { search(100); }
}

FRAME static void late(double seconds) { BURN(seconds); }

int main(int argc, char **argv) {
    if (argc != 3) {
        return 2;
    }
    sites = atoi(argv[2]);
    early(atof(argv[1]));
    late(atof(argv[1]) / 4);
    return 0;
}
