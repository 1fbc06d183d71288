/* The phases of a program with two OpenMP threads. Each argument runs one. */
#include <fcntl.h>
#include <omp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

#define MEMORY_BYTES (64 << 20)

FRAME static void set_up(void) { BURN(0.5); }

FRAME static void even(void) {
#pragma omp parallel num_threads(2)
    BURN(0.1);
}

FRAME static void skewed(void) {
#pragma omp parallel num_threads(2)
    {
        double seconds = omp_get_thread_num() == 1 ? 0.35 : 0.05;
        BURN(seconds);
    }
}

FRAME static void take_turns(void) {
    for (int step = 0; step < 4; step++) {
#pragma omp parallel num_threads(2)
        if (omp_get_thread_num() == step % 2) {
            BURN(0.15);
        }
    }
}

FRAME static void wide(void) {
#pragma omp parallel num_threads(8)
    BURN(0.001);
}

FRAME static void locked(void) {
#pragma omp parallel for num_threads(2)
    for (int step = 0; step < 40; step++) {
#pragma omp critical
        BURN(0.015);
    }
}

FRAME static void load_input(void) {
    static char buffer[1 << 20];
    int file = open("/dev/urandom", O_RDONLY);
    FOR_SECONDS(0.2) {
        if (read(file, buffer, sizeof buffer) < 0) {
            abort();
        }
    }
}

FRAME static void fill_memory(void) {
    char *memory = malloc(MEMORY_BYTES);
    if (memory == NULL) {
        abort();
    }
    memset(memory, 1, MEMORY_BYTES);
    __asm__ volatile("" : : "r"(memory) : "memory");
    free(memory);
}

int main(int count, char **arguments) {
    for (int index = 1; index < count; index++) {
        const char *phase = arguments[index];
        if (!strcmp(phase, "serial")) {
            set_up();
        } else if (!strcmp(phase, "even")) {
            even();
        } else if (!strcmp(phase, "skewed")) {
            skewed();
        } else if (!strcmp(phase, "turns")) {
            take_turns();
        } else if (!strcmp(phase, "wide")) {
            wide();
        } else if (!strcmp(phase, "locked")) {
            locked();
        } else if (!strcmp(phase, "read")) {
            load_input();
        } else if (!strcmp(phase, "memory")) {
            fill_memory();
        } else if (!strcmp(phase, "die")) {
            raise(SIGKILL);
        } else if (!strcmp(phase, "exec")) {
            execv(arguments[index + 1], arguments + index + 1);
        }
    }
    return 0;
}
