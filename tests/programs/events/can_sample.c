/* Usage: can_sample EVENT */
#include <stdio.h>

#include "counter.h"

int main(int argc, char **argv) {
    puts(argc == 2 && open_counter(argv[1], 1000000) >= 0 ? "yes" : "no");
    return 0;
}
