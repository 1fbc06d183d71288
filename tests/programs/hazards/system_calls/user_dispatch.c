/* Has each of its system calls raise SIGSYS for a while, as Wine does. It has no handler for that. */
#include <sys/prctl.h>

#include "../hazard.h"

enum { SET_DISPATCH = 59 };
static volatile char selector;

int main(void) {
    pthread_t other = start_thread(worker, NULL);
    if (prctl(SET_DISPATCH, 1, 0, 0, &selector) != 0) {
        skip("this kernel has no syscall user dispatch");
    }
    join(other);
    in_thread(worker);
    selector = 1;
    SPIN(50000000);
    selector = 0;
    CHECK(syscall(SYS_prctl, SET_DISPATCH, 0, 0, 0, 0) == 0);
    WORK();
}
