/* Computes before main and after it, while another thread is still busy. */
#include "../hazard.h"

__attribute__((constructor)) FRAME static void constructor(void) { WORK(); }
__attribute__((destructor)) FRAME static void destructor(void) { WORK(); }

FRAME static void exit_handler(void) {
    WORK();
    in_thread(worker);
}

static void *never_end(void *unused) {
    for (;;) {
        wander(0.002);
        usleep(2000);
    }
    return unused;
}

int main(void) {
    atexit(exit_handler);
    start_thread(never_end, NULL);
    printf("buffered until the end\n");
}
