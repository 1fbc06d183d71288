/* Takes 30,000 page faults in one function and 10,000 in another on a second thread, and spends
   0.2 s of CPU time in a third. */
#include "burn.h"
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A few pages at a time, so that memory stays small and no huge page serves. */
#define FAULT(count)                                                           \
    do {                                                                       \
        enum { PAGES = 100 };                                                  \
        long page = sysconf(_SC_PAGESIZE);                                     \
        volatile char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, \
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);      \
        if (memory == MAP_FAILED) abort();                                     \
        for (int round = 0; round < (count) / PAGES; round++) {                \
            for (int index = 0; index < PAGES; index++) memory[index * page] = 1; \
            madvise((void *)memory, PAGES * page, MADV_DONTNEED);              \
        }                                                                      \
    } while (0)

FRAME static void many_faults(void) { FAULT(30000); }

FRAME static void *few_faults(void *unused) {
    FAULT(10000);
    return unused;
}

FRAME static void compute(void) { BURN(0.2); }

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, few_faults, NULL);
    many_faults();
    compute();
    return pthread_join(thread, NULL);
}
