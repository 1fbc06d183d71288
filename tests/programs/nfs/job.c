/* Computes for 0.6 s, says "ready", and then does as its argument says until stdin ends. It touches
   no file, and does not invite a debugger as the programs of `status` do. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

FRAME static void prepare(void) { BURN(0.6); }

FRAME static void assemble(void) { BURN(0.01); }

FRAME static void solve(void) { BURN(0.01); }

/* Prints the longest time that one step took. */
FRAME static void iterate(void) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    double longest = 0;
    for (double before = seconds_on(CLOCK_MONOTONIC); poll(&input, 1, 0) == 0;) {
        assemble();
        solve();
        double now = seconds_on(CLOCK_MONOTONIC);
        longest = now - before > longest ? now - before : longest;
        before = now;
    }
    printf("%f\n", longest);
}

FRAME static int await_input(void) {
    char byte;
    return (int)read(STDIN_FILENO, &byte, 1);
}

FRAME int main(int argc, char **argv) {
    prepare();
    fputs("ready\n", stderr);
    if (argc > 1 && strcmp(argv[1], "iterate") == 0) {
        iterate();
        return 0;
    }
    return await_input();
}
