/* Runs tasks one after another, each in a thread or a process of its own, and prints the CPU time
   that each function really took.

   tasks mixed SEED    threads and forks of 0.1 to 100 ms, with the same time in each decade
   tasks threads       six threads of 0.5 ms for each of 6 ms, with a start function for each kind
   tasks fork|exec     processes of 1.5 ms */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

enum { TINY, SMALL, LARGE, KINDS };

static double *spent;

#define TASK(name, kind)                                                       \
    FRAME static void *name(void *seconds) {                                   \
        double start = thread_cpu_seconds();                                   \
        FOR_SECONDS(*(double *)seconds) { SPIN(5000); }                        \
        spent[kind] += thread_cpu_seconds() - start;                           \
        return NULL;                                                           \
    }

TASK(tiny, TINY)
TASK(small, SMALL)
TASK(large, LARGE)

FRAME static void *any_task(void *seconds) {
    double length = *(double *)seconds;
    return (length < 1e-3 ? tiny : length < 1e-2 ? small : large)(seconds);
}

static void in_thread(void *(*task)(void *), double seconds) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, task, &seconds) != 0 || pthread_join(thread, NULL) != 0) {
        exit(1);
    }
}

static void in_process(double seconds, const char *program) {
    if (fork() == 0) {
        if (program != NULL) {
            execl(program, program, "child", NULL);
        }
        any_task(&seconds);
        _exit(0);
    }
    wait(NULL);
}

static void mix(void) {
    const double shortest[KINDS] = {1e-4, 1e-3, 1e-2};
    double planned[KINDS] = {0};
    for (int kind = 0; planned[kind] < 0.6;) {
        double seconds = shortest[kind] * pow(10, drand48());
        planned[kind] += seconds;
        if (drand48() < 0.7) {
            in_thread(any_task, seconds);
        } else {
            in_process(seconds, NULL);
        }
        for (int other = 0; other < KINDS; other++) {
            kind = planned[other] < planned[kind] ? other : kind;
        }
    }
}

int main(int argc, char **argv) {
    int sharing = MAP_SHARED | MAP_ANONYMOUS;
    spent = mmap(NULL, KINDS * sizeof *spent, PROT_READ | PROT_WRITE, sharing, -1, 0);
    double brief = 1.5e-3;
    if (strcmp(argv[1], "child") == 0) {
        small(&brief);
        return 0;
    } else if (strcmp(argv[1], "mixed") == 0) {
        srand48(atol(argv[2]));
        mix();
    } else if (strcmp(argv[1], "threads") == 0) {
        for (int i = 0; i < 7 * 60; i++) {
            in_thread(i % 7 ? tiny : small, i % 7 ? 5e-4 : 6e-3);
        }
    } else {
        for (int i = 0; i < 400; i++) {
            in_process(brief, strcmp(argv[1], "exec") == 0 ? argv[0] : NULL);
        }
    }
    printf("%f %f %f\n", spent[TINY], spent[SMALL], spent[LARGE]);
    return 0;
}
