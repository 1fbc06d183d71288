/* Runs a command to which shared writable mappings are refused, as on some parallel file systems. */
#include <sys/mman.h>

#include "refuse.h"

int main(int argc, char **argv) {
    refuse_with_bits(SYS_mmap, 3, MAP_SHARED, ENODEV);
    return argc > 1 ? become(argv + 1) : 2;
}
