/* Another tool's preloaded library, which wraps what we wrap. */
#include <dlfcn.h>

#include "../hazard.h"

int other_tool_is_here;

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                   void *argument) {
    say("the other tool saw pthread_create\n");
    return NEXT(pthread_create)(thread, attributes, start, argument);
}

pid_t fork(void) {
    say("the other tool saw fork\n");
    return NEXT(fork)();
}
