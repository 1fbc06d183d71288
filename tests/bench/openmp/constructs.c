/* Prints the nanoseconds that each construct takes, as the best of many batches. */
#include <omp.h>
#include <stdio.h>

enum { BATCHES = 100, REPEATS = 1000 };

static volatile int sink;

static void barriers(void) {
#pragma omp parallel num_threads(1)
    for (int i = 0; i < REPEATS; i++) {
#pragma omp barrier
    }
}

static void tasks(void) {
#pragma omp parallel num_threads(1)
    for (int i = 0; i < REPEATS; i++) {
#pragma omp task
        sink = i;
    }
}

static void locks(void) {
#pragma omp parallel num_threads(1)
    for (int i = 0; i < REPEATS; i++) {
#pragma omp critical
        sink = i;
    }
}

static void measure(const char *name, void (*batch)(void)) {
    double best = 1e9;
    for (int i = 0; i < BATCHES; i++) {
        double start = omp_get_wtime();
        batch();
        double seconds = omp_get_wtime() - start;
        best = seconds < best ? seconds : best;
    }
    printf("%s %.1f\n", name, best * 1e9 / REPEATS);
}

int main(void) {
    measure("barrier", barriers);
    measure("task", tasks);
    measure("critical", locks);
    return 0;
}
