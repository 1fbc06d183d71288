// For aarch64: a frame that holds SVE vectors, whose size is known only when the program runs.
#include <arm_sve.h>

#include "burn.h"

FRAME void work(svfloat64_t *vector) {
    *vector = svdup_f64(1);
    BURN(0.4);
}

FRAME double with_vectors(void) {
    svfloat64_t first, second;
    work(&first);
    work(&second);
    return svaddv(svptrue_b64(), svadd_x(svptrue_b64(), first, second));
}

FRAME int main(void) { return with_vectors() == 0; }
