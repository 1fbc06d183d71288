// Rank 1 takes memory without end, or until it has as many MB as the argument says.
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define MB ((size_t)1 << 20)

static char *volatile kept;

__attribute__((noipa)) static void take(void) {
    kept = malloc(4 * MB);
    memset(kept, 1, 4 * MB);
}

__attribute__((noipa)) static void set_up(void) {
    take();
    free(kept);
    take();
    __asm__ volatile("");
}

__attribute__((noipa)) static void refine(int most) {
    for (int held = 0; held < most; held += 4) take();
    raise(SIGKILL);
    abort();
}

int main(int count, char **arguments) {
    const char *rank = getenv("PMI_RANK");
    set_up();
    if (rank == NULL || strcmp(rank, "1") == 0) refine(count > 1 ? atoi(arguments[1]) : 0);
    return 0;
}
