// Two programs of this source have most of their debug information in common.
#include "shared.h"

struct grid grid = {.seconds = 0.08};

FRAME void ENTRY(void) { kernel(&grid); }

int main(void) { ENTRY(); }
