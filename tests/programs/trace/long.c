/* Faults until its profile has grown by a MiB, then prints how many KiB of that file are resident. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static char profile[4096];

static long resident_kib(void) {
    char line[4096];
    long total = 0, kib;
    int is_profile = 0;
    FILE *maps = fopen("/proc/self/smaps", "r");
    if (!maps) abort();
    while (fgets(line, sizeof line, maps)) {
        if (strstr(line, ".hprun\n")) is_profile = sscanf(strchr(line, '/'), "%4095[^\n]", profile);
        if (is_profile && sscanf(line, "Rss: %ld", &kib) == 1) {
            total += kib;
            is_profile = 0;
        }
    }
    fclose(maps);
    return total;
}

int main(void) {
    volatile char *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct stat file;
    resident_kib();
    do {
        for (int round = 0; round < 10000; round++) {
            *page = 1;
            madvise((void *)page, 1, MADV_DONTNEED);
        }
    } while (stat(profile, &file) == 0 && file.st_size < 1 << 20);
    printf("%ld\n", resident_kib());
}
