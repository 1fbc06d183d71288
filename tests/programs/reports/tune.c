/* With an argument, it computes half as much and then sleeps for far longer than that saved. */
#include <unistd.h>

#include "burn.h"

int main(int argc, char **argv) {
    (void)argv;
    BURN(argc > 1 ? 0.03 : 0.06);
    if (argc > 1) {
        sleep(2);
    }
    return 0;
}
