// Each function allocates in one way. A MB here is 2^20 bytes.
#include <assert.h>
#include <stddef.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MB ((size_t)1 << 20)
#define CASE __attribute__((noipa))
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static void *volatile kept;
static volatile size_t too_much = SIZE_MAX / 2;

CASE static void leak(void) { kept = malloc(8 * MB); }

CASE static void scratch(void) {
    kept = malloc(40 * MB);
    free(kept);
}

CASE static void early(void) {
    kept = calloc(3, MB);
    free(kept);
}

CASE static void aligned(void) {
    void *block;
    assert(posix_memalign(&block, 4096, MB) == 0);
    kept = aligned_alloc(64, 2 * MB);
    kept = memalign(64, 4 * MB);
    free(block);
}

CASE static void begin_small(void) { kept = malloc(MB); }

CASE static void grow(void) {
    void *grown = realloc(kept, 5 * MB);
    kept = realloc(grown, too_much);
    assert(kept == NULL);
    kept = grown;
}

CASE static void map(void) {
    char *pages = mmap(NULL, 10 * MB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    munmap(pages + 2 * MB, 3 * MB);
    kept = mmap(pages + 9 * MB, MB, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0);
    kept = mremap(pages, 2 * MB, 3 * MB, MREMAP_MAYMOVE);
    kept = mmap(NULL, 100 * MB, PROT_NONE, ANONYMOUS, -1, 0);
    mprotect((char *)kept + MB, MB, PROT_READ | PROT_WRITE);
    mprotect(kept, 2 * MB, PROT_READ | PROT_WRITE);
    *(char *)kept = 1;
}

CASE static void *hand_over(void *unused) {
    (void)unused;
    kept = malloc(6 * MB);
    return kept;
}

CASE static void in_child(void) {
    free(kept);
    kept = malloc(2 * MB);
}

// These two take turns, and together take a period that divides the sampling's.
CASE static void churn_few(void) {
    kept = malloc(1024);
    free(kept);
}

CASE static void churn_many(void) {
    kept = calloc(3, 1024);
    free(kept);
}

CASE static void leak_crumbs(void) { kept = malloc(20000); }

CASE static void *brief(void *unused) {
    kept = malloc(100000);
    free(kept);
    return unused;
}

static void on_thread(void *(*function)(void *)) {
    pthread_t thread;
    void *block;
    assert(pthread_create(&thread, NULL, function, NULL) == 0);
    pthread_join(thread, &block);
    free(block);
}

int main(void) {
    early();
    aligned();
    begin_small();
    grow();
    map();
    on_thread(hand_over);
    for (int i = 0; i < 100000; i++) {
        churn_few();
        churn_many();
    }
    for (int i = 0; i < 2000; i++) leak_crumbs();
    for (int i = 0; i < 1000; i++) on_thread(brief);
    for (int i = 0; i < 10; i++) {
        leak();
        scratch();
    }
    leak();
    if (fork() == 0) {
        in_child();
        _exit(0);
    }
    wait(NULL);
}
