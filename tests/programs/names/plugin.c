// Two builds differ only in NAME.
#include "burn.h"

FRAME void NAME(void) { BURN(0.08); }

FRAME void entry(void) { NAME(); }
