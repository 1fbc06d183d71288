/* A program that gives up, once started, the calls that only a profiler would make. */
#include "../hazard.h"
#include "refuse.h"

int main(void) {
    refuse(SYS_perf_event_open, ENOSYS);
    refuse(SYS_process_vm_readv, ENOSYS);
    CHECK(syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0) == -1 && errno == ENOSYS);
    WANDER();
    in_thread(worker);
}
