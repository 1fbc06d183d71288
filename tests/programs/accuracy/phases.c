/* Computes in one function and then in another.
   Usage: phases EARLY_SECONDS LATE_SECONDS [kill] */
#include <signal.h>
#include <stdlib.h>

#include "burn.h"

FRAME static void early(double seconds) { BURN(seconds); }
FRAME static void late(double seconds) { BURN(seconds); }

int main(int argc, char **argv) {
    early(atof(argv[1]));
    late(atof(argv[2]));
    return argc > 3 ? raise(SIGKILL) : 0;
}
