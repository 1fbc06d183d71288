/* Replaces malloc and some system calls, as UCX and Darshan do. A sample must call none of them. */
#include "../hazard.h"

static volatile int forbidden;
static volatile long allocations;

void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);

void *malloc(size_t bytes) {
    CHECK(!forbidden);
    allocations++;
    /* Some allocators mask signals, even before any constructor has run. */
    sigset_t all = all_signals(), old;
    pthread_sigmask(SIG_BLOCK, &all, &old);
    void *block = __libc_malloc(bytes);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return block;
}

void *calloc(size_t count, size_t bytes) {
    CHECK(!forbidden);
    return __libc_calloc(count, bytes);
}

void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    CHECK(!forbidden);
    return (void *)syscall(SYS_mmap, address, bytes, protection, flags, file, offset);
}

int close(int file) {
    CHECK(!forbidden);
    return syscall(SYS_close, file);
}

int main(void) {
    in_thread(worker);
    char *volatile copy = strdup("by our malloc");
    CHECK(allocations > 0);
    free(copy);
    forbidden = 1;
    wander(2 * WORK_SECONDS);
    forbidden = 0;
    spent(2 * WORK_SECONDS, "main;wander");
}
