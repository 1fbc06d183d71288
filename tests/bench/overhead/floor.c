// The least that any signal-based profiler costs: the same perf event and signal as hprun's, and a
// handler that returns at once. FLOOR_RATE gives the samples a second.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void return_at_once(int signal) { (void)signal; }

__attribute__((constructor)) static void start(void) {
    const char *rate = getenv("FLOOR_RATE");
    unsigned long period_ns = 1000000000ul / (rate ? strtoul(rate, NULL, 10) : 200);
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        // hprun's offset, which keeps the period from locking onto the kernel's tick.
        .sample_period = period_ns + period_ns / 77,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    struct sigaction action = {.sa_handler = return_at_once, .sa_flags = SA_RESTART};
    sigaction(SIGURG, &action, NULL);
    int descriptor = syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (descriptor < 0) {
        perror("floor: perf_event_open");
        _exit(1);
    }
    struct f_owner_ex owner = {F_OWNER_TID, syscall(SYS_gettid)};
    fcntl(descriptor, F_SETOWN_EX, &owner);
    fcntl(descriptor, F_SETSIG, SIGURG);
    fcntl(descriptor, F_SETFL, O_ASYNC);
}
