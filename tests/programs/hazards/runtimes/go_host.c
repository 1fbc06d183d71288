/* Loads Go's runtime late, and calls it with and without an alternate stack. Usage: go_host LIBRARY */
#include <dlfcn.h>

#include "../hazard.h"

static int (*fault_and_recover)(void);

static void *call_go(void *stack) {
    CHECK(sigaltstack(stack, NULL) == 0 && fault_and_recover());
    WORK();
    return NULL;
}

int main(int argc, char **argv) {
    stack_t own = {.ss_sp = map_stack(1 << 16), .ss_size = 1 << 16};
    fault_and_recover = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "fault_and_recover");
    join(start_thread(call_go, &own));
    call_go(NULL);
}
