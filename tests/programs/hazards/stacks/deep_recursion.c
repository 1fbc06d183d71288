/* Computes under 100,000 frames. Both ends of the stack must be kept, and the work must get done. */
#include "../hazard.h"

enum { DEPTH = 100000 };

static double time_fixed_work(void) {
    double start = thread_cpu_seconds();
    SPIN(30000000);
    return thread_cpu_seconds() - start;
}

FRAME static double at_the_bottom(void) {
    BURN(0.2);
    return time_fixed_work();
}

FRAME static double descend(int depth) {
    return depth == 0 ? at_the_bottom() : descend(depth - 1);
}

int main(void) {
    double shallow = time_fixed_work();
    double deep = descend(DEPTH);
    CHECK(deep < 5 * shallow);
    sampled("main;descend;descend;at_the_bottom");
}
