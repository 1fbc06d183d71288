/* Takes many page faults, each of which can be a record of a trace. */
#include <sys/mman.h>

#include "burn.h"

#define FAULT(times)                                                                               \
    for (int index = 0; index < (times); index++) {                                                \
        *page = 1;                                                                                 \
        madvise((void *)page, 1, MADV_DONTNEED);                                                   \
    }

FRAME static void early(volatile char *page) { FAULT(60000) }

FRAME static void late(volatile char *page) { FAULT(20000) }

int main(void) {
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    early(page);
    late(page);
    return 0;
}
