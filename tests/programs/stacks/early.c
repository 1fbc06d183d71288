// A library whose constructor is run by the dynamic loader, whose own start has no table.
#include "burn.h"

FRAME __attribute__((constructor)) static void early_work(void) { BURN(0.25); }
