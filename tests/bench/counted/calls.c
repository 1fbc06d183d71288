// Prints the nanoseconds that a call takes, 13 calls deep: straight to libc, and as the program
// would make it. The two take turns in small batches, and each figure is the median.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define BATCHES 501
#define CALLS 200

typedef struct {
    typeof(malloc) *malloc;
    typeof(free) *free;
    typeof(pread) *pread;
    typeof(stat) *stat;
    typeof(open) *open;
    typeof(close) *close;
} Library;

typedef void Batch(const Library *);

static int file;

static void allocate(const Library *library) {
    for (int i = 0; i < CALLS; i++) library->free(library->malloc(32));
}

static void allocate_large(const Library *library) {
    for (int i = 0; i < CALLS; i++) library->free(library->malloc(1 << 20));
}

static void read_cached(const Library *library) {
    char bytes[64];
    for (int i = 0; i < CALLS; i++) library->pread(file, bytes, sizeof bytes, 0);
}

static void ask(const Library *library) {
    for (int i = 0; i < CALLS; i++) library->stat("calls", &(struct stat){0});
}

static void reopen(const Library *library) {
    for (int i = 0; i < CALLS; i++) library->close(library->open("calls", O_RDONLY));
}

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static Library library_of(void *handle) {
    return (Library){dlsym(handle, "malloc"), dlsym(handle, "free"), dlsym(handle, "pread"),
                     dlsym(handle, "stat"),   dlsym(handle, "open"), dlsym(handle, "close")};
}

static void measure(Batch *batch) {
    const Library libraries[] = {library_of(dlopen("libc.so.6", RTLD_NOW)), library_of(RTLD_DEFAULT)};
    static double each_ns[2][BATCHES];
    for (int i = 0; i < 2 * BATCHES; i++) {
        double start = now_ns();
        batch(&libraries[i % 2]);
        each_ns[i % 2][i / 2] = (now_ns() - start) / CALLS;
    }
    for (int side = 0; side < 2; side++) qsort(each_ns[side], BATCHES, sizeof(double), compare);
    printf("ns %f %f\n", each_ns[0][BATCHES / 2], each_ns[1][BATCHES / 2]);
}

__attribute__((noipa)) static void descend(Batch *batch, int depth) {
    depth > 0 ? descend(batch, depth - 1) : measure(batch);
    __asm__ volatile("");
}

int main(int count, char **arguments) {
    static const char *const names[] = {"malloc", "malloc-1MB", "pread", "stat", "open+close"};
    static Batch *const batches[] = {allocate, allocate_large, read_cached, ask, reopen};
    file = open("calls", O_RDONLY);
    for (size_t i = 0; count == 2 && i < sizeof names / sizeof *names; i++)
        if (strcmp(arguments[1], names[i]) == 0) descend(batches[i], 7);
    return 0;
}
