/* One thread, two loops. */
#include "loop.h"

int main(void) {
    long_loop("main");
    short_loop("main");
    expect_count("threads", 1);
    return 0;
}
