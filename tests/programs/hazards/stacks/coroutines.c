/* Switches among small makecontext stacks, and unmaps each when it is done. */
#include <ucontext.h>

#include "../hazard.h"

enum { COROUTINES = 3, TURNS = 200, STACK_BYTES = 4096 };
static ucontext_t scheduler, coroutines[COROUTINES];
static int finished;

FRAME static void step(void) { BURN(0.0001); }

FRAME static void coroutine(int index) {
    for (int turn = 1; turn < TURNS; turn++) {
        step();
        CHECK(swapcontext(&coroutines[index], &scheduler) == 0);
    }
    work();
    finished++;
}

FRAME static void schedule(int count) {
    for (int turn = 0; turn < TURNS; turn++) {
        for (int i = 0; i < count; i++) {
            CHECK(swapcontext(&scheduler, &coroutines[i]) == 0);
        }
    }
}

FRAME static void create(int index) {
    ucontext_t *context = &coroutines[index];
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = map_stack(STACK_BYTES), .ss_size = STACK_BYTES};
    context->uc_link = &scheduler;
    makecontext(context, (void (*)(void))coroutine, 1, index);
}

int main(void) {
    for (int i = 0; i < COROUTINES; i++) {
        create(i);
    }
    schedule(COROUTINES);
    for (int i = 0; i < COROUTINES; i++) {
        CHECK(munmap(coroutines[i].uc_stack.ss_sp, STACK_BYTES) == 0);
    }
    CHECK(finished == COROUTINES);
    sampled("coroutine;step");
    spent(COROUTINES * WORK_SECONDS, "coroutine;work");
    WORK();
}
