/* Calls each function of device.c from a function of its own. */
#include "burn.h"

void cudaDeviceSynchronize(void);
void hipStreamSynchronize(void);
void cudaLaunchKernel(void);
void cudaMemcpy(void);

FRAME static void await_cuda(void) { cudaDeviceSynchronize(); }
FRAME static void await_hip(void) { hipStreamSynchronize(); }
FRAME static void launch(void) { cudaLaunchKernel(); }
FRAME static void copy(void) { cudaMemcpy(); }

int main(void) {
    BURN(0.1);
    launch();
    await_cuda();
    await_hip();
    copy();
    return 0;
}
