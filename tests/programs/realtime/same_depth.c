/* Reads many times in one function, then for ever in another, with the same stack pointer. */
#include "burn.h"
#include "timed.h"
#include <unistd.h>

static int ends[2];

FRAME static void take_byte(void) {
    char byte;
    CHECK(read(ends[0], &byte, 1) == 1);
}

FRAME static void get_header(void) { take_byte(); }

FRAME static void get_body(void) { take_byte(); }

int main(void) {
    static char header[100];
    CHECK(pipe(ends) == 0 && write(ends[1], header, sizeof header) == sizeof header);
    puts("waiting");
    fflush(stdout);
    for (size_t taken = 0; taken < sizeof header; taken++) {
        get_header();
    }
    get_body();
}
