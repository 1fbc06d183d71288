/* Switches away from inside a handler, as preemptive user-level threads do, and comes back to it.
   Its frame, with the interrupted registers, must last. */
#include <ucontext.h>

#include "../hazard.h"

static ucontext_t scheduler, task;
static volatile int calls;

static void preempt(int signal, siginfo_t *info, void *context) {
    set_timer(ITIMER_VIRTUAL, 0);
    CHECK(swapcontext(&task, &scheduler) == 0);
    CHECK(info->si_signo == signal);
    calls++;
}

static void run_task(void) {
    double sum = 0;
    long steps = 0;
    for (set_timer(ITIMER_VIRTUAL, 1000); calls == 0; steps++) {
        sum += 0.5;
    }
    CHECK(sum == 0.5 * (double)steps && raise(SIGURG) == 0);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = preempt, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    CHECK(sigaction(SIGURG, &action, NULL) == 0);
    CHECK(sigaction(SIGVTALRM, &action, NULL) == 0 && getcontext(&task) == 0);
    task.uc_stack = (stack_t){.ss_sp = map_stack(1 << 17), .ss_size = 1 << 17};
    task.uc_link = &scheduler;
    makecontext(&task, run_task, 0);
    while (swapcontext(&scheduler, &task) == 0 && calls < 2) {
        WORK();
    }
}
