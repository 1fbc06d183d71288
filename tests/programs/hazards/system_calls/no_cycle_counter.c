/* Has the instruction that reads the cycle counter fault, which the vDSO's clocks use. */
#include <sys/prctl.h>

#include "../hazard.h"

FRAME static void *work_by_cpu_clock(void *unused) {
    for (double end = thread_cpu_seconds() + WORK_SECONDS; thread_cpu_seconds() < end;) {
        SPIN(1000000);
    }
    spent(WORK_SECONDS, __func__);
    return unused;
}

int main(void) {
    if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV) != 0) {
        skip("this CPU's cycle counter cannot be turned off");
    }
    work_by_cpu_clock(NULL);
    in_thread(work_by_cpu_clock);
    in_child(work_by_cpu_clock);
}
