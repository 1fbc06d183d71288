/* Has default options of its own for AddressSanitizer, which must still apply. */
#include "../hazard.h"

const char *__asan_default_options(void);
const char *__asan_default_options(void) { return "detect_leaks=0:max_malloc_fill_size=1:malloc_fill_byte=7"; }

int main(int argc, char **argv) {
    char *volatile block = malloc(1);
    say("%d %s\n", *block, argv[argc - 1]);
    free(block);
    WORK();
}
