/* Computes with the flag that makes unaligned accesses fault, which the JVM sets for a moment. */
#include "../hazard.h"

#ifdef __x86_64__
#define ALIGNMENT_CHECK (1ULL << 18)

/* The flags pass through the stack, so this must not be a leaf with a red zone. */
FRAME static void work_aligned(void) {
    for (double end = thread_cpu_seconds() + WORK_SECONDS; thread_cpu_seconds() < end;) {
        __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | ALIGNMENT_CHECK);
        SPIN(1000000);
        unsigned long long flags = __builtin_ia32_readeflags_u64();
        __builtin_ia32_writeeflags_u64(flags & ~ALIGNMENT_CHECK);
        CHECK(flags & ALIGNMENT_CHECK);
    }
    spent(WORK_SECONDS, __func__);
}
#endif

int main(void) {
#ifdef __x86_64__
    work_aligned();
#else
    skip("only x86-64 has that flag");
#endif
}
