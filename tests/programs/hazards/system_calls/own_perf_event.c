/* A program that samples itself with perf_event, as PAPI does, and on our signal. */
#include <linux/perf_event.h>

#include "../hazard.h"

static int event;
static volatile int own, foreign;

static void count(int signal, siginfo_t *info, void *context) {
    *(info->si_code == POLL_IN && info->si_fd == event ? &own : &foreign) += 1;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = count, .sa_flags = SA_SIGINFO | SA_RESTART};
    CHECK(sigaction(SIGURG, &action, NULL) == 0);
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = 4100000,
        .exclude_kernel = 1,
    };
    event = syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
    if (event < 0) {
        skip("perf_event is denied");
    }
    struct f_owner_ex owner = {F_OWNER_TID, gettid()};
    CHECK(fcntl(event, F_SETOWN_EX, &owner) == 0 && fcntl(event, F_SETSIG, SIGURG) == 0);
    CHECK(fcntl(event, F_SETFL, O_ASYNC) == 0);
    WORK();
    WORK();
    /* At a high rate, many of its ticks fall in the kernel, or coincide with a sample's signal. */
    while (own < 5 && thread_cpu_seconds() < 1) {
        SPIN(100000);
    }
    uint64_t nanoseconds;
    CHECK(read(event, &nanoseconds, sizeof nanoseconds) == sizeof nanoseconds);
    /* Of some 80 samples, one that falls due inside the profiler's handler can pass for ours. */
    CHECK(own >= 5 && own <= nanoseconds / attributes.sample_period + 10 && foreign == 0);
}
