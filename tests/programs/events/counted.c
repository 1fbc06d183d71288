/* Spends 50%, 30% and 20% of a second in three functions, and prints its own count of an event.
   Usage: counted EVENT [kill] */
#include <signal.h>
#include <stdio.h>

#include "burn.h"
#include "counter.h"

FRAME static void half(void) { BURN(0.5); }
FRAME static void three_tenths(void) { BURN(0.3); }
FRAME static void fifth(void) { BURN(0.2); }

int main(int argc, char **argv) {
    int counter = open_counter(argv[1], 0);
    half();
    three_tenths();
    fifth();
    unsigned long count;
    if (read(counter, &count, sizeof count) != sizeof count) {
        return 1;
    }
    printf("%lu\n", count);
    fflush(stdout);
    return argc > 2 ? raise(SIGKILL) : 0;
}
