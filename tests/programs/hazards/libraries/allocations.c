/* Allocates from threads and children, for a run with another malloc or a sanitizer.
   Usage: allocations SYMBOL, which shows that the other library is there. */
#include <dlfcn.h>

#include "../hazard.h"

FRAME static void *allocate(void *unused) {
    FOR_SECONDS(WORK_SECONDS) {
        for (size_t bytes = 1; bytes < 1 << 18; bytes += bytes / 4 + 1) {
            char *volatile block = malloc(bytes);
            block[bytes - 1] = 1;
            free(block);
        }
    }
    sampled(__func__);
    return unused;
}

int main(int argc, char **argv) {
    if (argc == 1) {
        worker(NULL);
        return 0;
    }
    CHECK(dlsym(RTLD_DEFAULT, argv[1]) != NULL);
    pthread_t other = start_thread(allocate, NULL);
    allocate(NULL);
    join(other);
    in_child(allocate);
    return execl(argv[0], argv[0], NULL);
}
