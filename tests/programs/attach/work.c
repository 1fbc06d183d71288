/* Says "ready", waits for a line or the end of its input, and then works as its argument says. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

FRAME static void heavy(void) { BURN(0.45); }

FRAME static void *light(void *unused) {
    BURN(0.15);
    return unused;
}

/* Any signal or stop would cut the call short. */
FRAME static int nap(void) { return poll(NULL, 0, 600); }

FRAME static void leaf(void) { BURN(0.2); }

FRAME static void descend(int kilobytes) {
    char frame[1000];
    __asm__ volatile("" : : "r"(frame) : "memory");
    if (kilobytes > 0) {
        descend(kilobytes - 1);
    } else {
        leaf();
    }
}

FRAME static void with_unused_array(void) {
    char array[40000];
    __asm__ volatile("" : : "r"(array) : "memory");
    heavy();
}

/* A new thread's stack has no page that an earlier call has touched. */
FRAME static void *on_new_stack(void *unused) {
    with_unused_array();
    return unused;
}

FRAME static void fault_pages(void) {
    FOR_SECONDS(0.4) {
        munmap(mmap(NULL, 1 << 22, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), 1 << 22);
    }
}

FRAME static void touch_pages(void) {
    volatile char *pages = mmap(NULL, 1 << 16, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round < 2000; round++) {
        pages[0] = 1;
        madvise((void *)pages, 1 << 16, MADV_DONTNEED);
        SPIN(20000);
    }
}

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "";
    puts("ready");
    fflush(stdout);
    getchar();
    if (strcmp(way, "deep") == 0) {
        descend(40);
        descend(200);
    } else if (strcmp(way, "holes") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, on_new_stack, NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(way, "system") == 0) {
        fault_pages();
    } else if (strcmp(way, "faults") == 0) {
        touch_pages();
    } else if (strcmp(way, "nap") == 0) {
        light(NULL);
        return nap();
    } else if (strcmp(way, "exec") == 0) {
        light(NULL);
        return execv(argv[2], argv + 2);
    } else {
        pthread_t thread;
        pthread_create(&thread, NULL, light, NULL);
        heavy();
        pthread_join(thread, NULL);
    }
    puts("done");
    fflush(stdout);
    getchar();
    return 0;
}
