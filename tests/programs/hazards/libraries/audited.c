/* Run with auditor.c. */
#include <dlfcn.h>

#include "../hazard.h"

static int is_mapped(const char *name) {
    char line[1000];
    FILE *maps = fopen("/proc/self/maps", "r");
    int found = 0;
    while (fgets(line, sizeof line, maps)) {
        found |= strstr(line, name) != NULL;
    }
    fclose(maps);
    return found;
}

FRAME static void call_libc(void) {
    FOR_SECONDS(WORK_SECONDS) {
        for (int i = 0; i < 1000; i++) {
            CHECK(getpagesize() > 0 && rand() >= 0);
        }
    }
    sampled(__func__);
}

int main(void) {
    CHECK(is_mapped("libauditor.so"));
    call_libc();
    in_thread(worker);
    in_child(worker);
}
