/* Waits 0.3 s by a call that bypasses every wrapper, between two wrapped waits of 0.1 s. */
#include "burn.h"
#include "timed.h"
#include <dlfcn.h>
#include <unistd.h>

FRAME static void before(void) { usleep(100000); }
FRAME static void after(void) { usleep(100000); }

int main(void) {
    int (*inner_usleep)(useconds_t) = dlsym(dlopen("libc.so.6", RTLD_NOW), "usleep");
    TIMED(before);
    inner_usleep(300000);
    TIMED(after);
}
