// A handler that allocates, two steps and a table away. The signal-safety check must catch it.
#include <stdlib.h>

void *volatile sink;

static void harmless(void) { sink = NULL; }
static void allocate(void) { sink = malloc(8); }
static void (*const steps[])(void) = {harmless, allocate};

__attribute__((noinline)) static void step(int signal) { steps[signal & 1](); }

void careless_handler(int signal) { step(signal); }

void not_called_by_it(void) { sink = getenv("HOME"); }
