/* The kernel restarts a fork when a signal comes, so one that outlasts the period might never end. */
#include "../hazard.h"

static void *nothing(void *unused) { return unused; }

FRAME static void fork_slowly(void) {
    double start = thread_cpu_seconds();
    for (int round = 0; round < 5; round++) {
        in_child(nothing);
    }
    CHECK((thread_cpu_seconds() - start) / 5 > 0.001);
}

int main(void) {
    /* Each mapping has a page table of its own to copy. */
    enum { MAPPINGS = 6000, STRIDE = 2 << 20 };
    char *memory = map((size_t)MAPPINGS * STRIDE, PROT_NONE);
    for (size_t i = 0; i < MAPPINGS; i++) {
        CHECK(mprotect(memory + i * STRIDE, 1, PROT_READ | PROT_WRITE) == 0);
        memory[i * STRIDE] = 1;
    }
    fork_slowly();
    WORK();
}
