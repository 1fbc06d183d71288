/* The lowest free descriptor is the same at every point where a profiler sets itself up. */
#include "../hazard.h"

static void *open_lowest(void *unused) {
    int file = open("/dev/null", O_RDONLY);
    CHECK(file == 3 && close(file) == 0);
    return unused;
}

static void *see_none_open(void *unused) {
    for (int file = 3; file < 2048; file++) {
        CHECK(fcntl(file, F_GETFD) == -1);
    }
    return open_lowest(unused);
}

static void *nothing(void *unused) { return unused; }

int main(int argc, char **argv) {
    see_none_open(NULL);
    WANDER();
    in_thread(see_none_open);
    in_child(see_none_open);
    /* A thread that is starting or ending must not take a descriptor from under its creator. */
    for (int round = 0; round < 200; round++) {
        pthread_t thread = start_thread(nothing, NULL);
        for (int i = 0; i < 20; i++) {
            open_lowest(NULL);
        }
        join(thread);
    }
    if (argc == 1) {
        CHECK(execl(argv[0], argv[0], "again", NULL) == 0);
    }
}
