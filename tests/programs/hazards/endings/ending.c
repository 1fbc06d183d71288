/* Computes on two threads and ends at once, with no exit handler. Usage: ending HOW */
#include <semaphore.h>

#include "../hazard.h"

static sem_t worked;

static void *work_and_stay(void *unused) {
    WORK();
    sem_post(&worked);
    pause();
    return unused;
}

FRAME static void overflow(volatile char *above) {
    volatile char frame[4000];
    if ((frame[0] = *above)) {
        overflow(frame);
    }
}

FRAME static void last_moments(void) { BURN(WORK_SECONDS); }

int main(int argc, char **argv) {
    const char *how = argv[1];
    set_limit(RLIMIT_CORE, 0);
    set_limit(RLIMIT_STACK, 8 << 20);
    sem_init(&worked, 0, 0);
    start_thread(work_and_stay, NULL);
    sem_wait(&worked);
    spent(WORK_SECONDS, "main;last_moments");
    last_moments();
    if (strcmp(how, "_exit") == 0) {
        _exit(3);
    } else if (strcmp(how, "quick_exit") == 0) {
        quick_exit(3);
    } else if (strcmp(how, "exit_group") == 0) {
        syscall(SYS_exit_group, 3);
    } else if (strcmp(how, "abort") == 0) {
        abort();
    } else if (strcmp(how, "fault") == 0) {
        *(volatile char *)map(1, PROT_NONE) = 1;
    } else if (strcmp(how, "overflow") == 0) {
        overflow("endless");
    } else {
        kill(getpid(), atoi(how));
    }
    CHECK(0);
}
