/* Stands in for a GPU's stripped runtime. Its entry points jump to functions that have no name. */
#include "burn.h"

FRAME static void poll_device(void) { BURN(0.1); }
FRAME static void build_kernel(void) { BURN(0.1); }

FRAME static void await_lock(void) {
    FOR_SECONDS(0.1) {
        for (int turn = 0; turn < 1000; turn++) {
#ifdef __x86_64__
            __asm__ volatile("pause; pause; pause; pause");
#else
            __asm__ volatile("yield; yield; yield; yield; yield; yield; yield; yield");
#endif
        }
    }
}

void cudaDeviceSynchronize(void) { poll_device(); }
void hipStreamSynchronize(void) { poll_device(); }
void cudaLaunchKernel(void) { build_kernel(); }
void cudaMemcpy(void) { await_lock(); }
