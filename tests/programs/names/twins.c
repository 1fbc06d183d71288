// Two functions with the same code, of which only the second runs, and one with a second name.
#include "burn.h"

FRAME void alpha(void) { BURN(0.05); }

FRAME void omega(void) { BURN(0.05); }

FRAME void solve(void) { BURN(0.04); }

void solve_(void) __attribute__((alias("solve")));

int main(int count, char **arguments) {
    (void)arguments;
    if (count > 1) {
        alpha();
    }
    omega();
    solve_();
}
