// The argument names a bad habit.
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char buffer[4 << 20];

__attribute__((noipa)) static void rewrite(size_t bytes, int times) {
    int file = open("data", O_WRONLY | O_CREAT, 0600);
    for (int i = 0; i < times; i++) assert(pwrite(file, buffer, bytes, 0) > 0);
}

// Half of the names differ only in a number, and the others in their letters and their folder.
__attribute__((noipa)) static void search(int count) {
    for (int i = 0; i < count; i++) {
        char path[32];
        snprintf(path, sizeof path, i % 2 ? "part7.%d" : "%08x/lib", i * 2654435761U >> 1);
        assert(stat(path, &(struct stat){0}) != 0);
    }
}

int main(int count, char **arguments) {
    const char *rank = getenv("PMI_RANK");
    assert(count == 2);
    if (strcmp(arguments[1], "tiny") == 0) rewrite(8, 400000);
    if (strcmp(arguments[1], "few") == 0) rewrite(4096, 50);
    if (strcmp(arguments[1], "search") == 0) search(1000000);
    if (strcmp(arguments[1], "funnel") == 0 && strcmp(rank, "0") == 0) rewrite(sizeof buffer, 1000);
    return 0;
}
