/* Every shape that an export must carry: threads, inlining, loops, recursion, a name that is not
   ASCII, page faults, and an idle half second in the middle. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

static inline __attribute__((always_inline)) void inlined(void) { BURN(0.04); }

FRAME void before(void) { inlined(); }

FRAME void recurse(int depth) {
    if (depth > 0) {
        recurse(depth - 1);
    } else {
        BURN(0.04);
    }
}

void after(void) __asm__("after_café");
FRAME void after(void) { BURN(0.04); }

FRAME void touch(void) {
    enum { BYTES = 8 << 20 };
    volatile char *pages =
        mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, BYTES, MADV_NOHUGEPAGE);
    for (int offset = 0; offset < BYTES; offset += 4096) {
        pages[offset] = 1;
    }
}

FRAME void *worker(void *unused) {
    BURN(0.04);
    return unused;
}

int main(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, worker, NULL) != 0) {
        abort();
    }
    touch();
    before();
    recurse(3);
    usleep(500000);
    after();
    return pthread_join(thread, NULL);
}
