/* Built static, for 32 bits or for musl. It computes for long enough to meet a timer left armed. */
#include <stdio.h>

#include "burn.h"

int main(void) {
    BURN(0.015);
    printf("%zu-bit pointers\n", 8 * sizeof(void *));
    return 0;
}
