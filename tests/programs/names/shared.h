#include "burn.h"

struct grid {
    double seconds, width, height;
    int cells[3];
    struct grid *coarser;
};

static inline __attribute__((always_inline)) void kernel(const struct grid *grid) { // definition
    BURN(grid->seconds); // hot line
}
