/* No descriptor is free when its perf event is due. It must get one later. */
#include "../hazard.h"

static int has_perf_event(void) {
    static char maps[1 << 16];
    int file = open("/proc/self/maps", O_RDONLY);
    ssize_t length = 0;
    for (ssize_t got; (got = read(file, maps + length, sizeof maps - 1 - length)) > 0;) {
        length += got;
    }
    CHECK(close(file) == 0);
    return strstr(maps, "[perf_event]") != NULL;
}

int main(int argc, char **argv) {
    (void)argv;
    set_limit(RLIMIT_NOFILE, 16);
    while (argc > 1 && open("/dev/null", O_RDONLY) >= 0) {
    }
    BURN(0.05);
    closefrom(3);
    BURN(0.2);
    say("%s\n", has_perf_event() ? "perf" : "timer");
}
