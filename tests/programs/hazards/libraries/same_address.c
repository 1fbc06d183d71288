/* Loads one library where another was. Usage: same_address FIRST SECOND */
#include "plugin.h"

int main(int argc, char **argv) {
    int reused = 0;
    for (int round = 0; round < 4; round++) {
        Run *first = run_and_unload(dlopen(argv[1], RTLD_NOW), 0.01);
        reused += run_and_unload(dlopen(argv[2], RTLD_NOW), 0.04) == first;
    }
    CHECK(reused > 0);
    spent(0.04, "main;run;in_first");
    spent(0.16, "main;run;in_second");
}
