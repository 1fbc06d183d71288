/* Threads that each end before a sample is due. Together their time must still show. */
#include "../hazard.h"

enum { THREADS = 400 };

FRAME static void *brief(void *unused) {
    /* On a slow CPU, one step of BURN would take longer than this. */
    FOR_SECONDS(0.0004) { SPIN(1000); }
    return unused;
}

int main(void) {
    for (int i = 0; i < THREADS; i++) {
        in_thread(brief);
    }
    spent(THREADS * 0.0005, "brief");
}
