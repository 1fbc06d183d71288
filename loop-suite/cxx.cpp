// Mangled names and a virtual call.
#include "loop.h"

namespace grid {

struct Solver {
    virtual ~Solver() = default;
    virtual void step() = 0;
};

struct Jacobi : Solver {
    NOINLINE void step() override {
        spin(0.15);
        expect_seconds(0.15, "main", "grid::Jacobi::step");
    }
};

struct Multigrid : Solver {
    NOINLINE void step() override {
        spin(0.05);
        expect_seconds(0.05, "main", "grid::Multigrid::step");
    }
};

} // namespace grid

int main() {
    grid::Jacobi jacobi;
    grid::Multigrid multigrid;
    grid::Solver *volatile solvers[] = {&jacobi, &multigrid};
    solvers[0]->step();
    solvers[1]->step();
    expect_count("threads", 1);
    return 0;
}
