/* Opens one of the kernel's events on this thread, in user mode. */
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* With a period of 0 it only counts. */
static inline int open_counter(const char *event, unsigned long period) {
    struct perf_event_attr attributes = {
        .size = sizeof attributes, .sample_period = period, .exclude_kernel = 1, .exclude_hv = 1};
    if (strcmp(event, "cycles") == 0) {
        attributes.config = PERF_COUNT_HW_CPU_CYCLES;
    } else if (strcmp(event, "instructions") == 0) {
        attributes.config = PERF_COUNT_HW_INSTRUCTIONS;
    } else if (strcmp(event, "page-faults") == 0) {
        attributes.type = PERF_TYPE_SOFTWARE;
        attributes.config = PERF_COUNT_SW_PAGE_FAULTS;
    } else if (strcmp(event, "task-clock") == 0) {
        attributes.type = PERF_TYPE_SOFTWARE;
        attributes.config = PERF_COUNT_SW_TASK_CLOCK;
    } else {
        abort();
    }
    return (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
}
