// Lambdas as a Kokkos or RAJA code has them, each inlined in its own instance of a loop.
#include "burn.h"

template <class Body> __attribute__((noinline)) void for_all(Body body) {
    body(1);
    __asm__ volatile("");
}

#define INLINED __attribute__((always_inline))

namespace mesh {
static inline INLINED void smooth() { BURN(0.04); }

FRAME void assemble() {
    for_all([](int) INLINED { BURN(0.04); }); // of assemble
}

FRAME void solve(int) {
    for_all([](int) INLINED { BURN(0.04); }); // first of solve
    for_all([](auto) INLINED { // second of solve
        BURN(0.08);
        smooth();
    });
}
} // namespace mesh

int main() {
    mesh::assemble();
    mesh::solve(1);
}
