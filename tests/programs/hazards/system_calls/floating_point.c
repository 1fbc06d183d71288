/* Traps on, as with gfortran -ffpe-trap, and flags that the program reads. */
#include <fenv.h>

#include "../hazard.h"

static void *see_no_flag(void *unused) {
    CHECK(fetestexcept(FE_ALL_EXCEPT) == 0 && fegetround() == FE_UPWARD);
    return unused;
}

FRAME static void count(void) { SPIN(20000000); }

int main(void) {
    CHECK(fetestexcept(FE_ALL_EXCEPT) == 0);
    fesetround(FE_UPWARD);
    feenableexcept(FE_ALL_EXCEPT);
    in_thread(see_no_flag);
    in_child(see_no_flag);
    count();
    see_no_flag(NULL);
    sampled("main;count");
}
