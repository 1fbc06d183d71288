/* Runs a command with perf_event_open denied, as a container's seccomp policy does. */
#include "refuse.h"

int main(int argc, char **argv) {
    refuse(SYS_perf_event_open, EPERM);
    return argc > 1 ? become(argv + 1) : 2;
}
