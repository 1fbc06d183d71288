/* Prints the nanoseconds that each construct takes, as the best of many batches. */
#include <omp.h>
#include <stdio.h>

enum { BATCHES = 100, REPEATS = 1000 };

static volatile int sink;

static void regions(int threads) {
    for (int i = 0; i < REPEATS; i++) {
#pragma omp parallel num_threads(threads)
        __asm__ volatile("" : : "r"(i));
    }
}

static void barriers(int threads) {
#pragma omp parallel num_threads(threads)
    for (int i = 0; i < REPEATS; i++) {
#pragma omp barrier
    }
}

static void tasks(int threads) {
#pragma omp parallel num_threads(threads)
    for (int i = 0; i < REPEATS; i++) {
#pragma omp task
        sink = i;
    }
}

static void locks(int threads) {
#pragma omp parallel num_threads(threads)
    for (int i = 0; i < REPEATS; i++) {
#pragma omp critical
        sink = i;
    }
}

static void measure(const char *name, void (*batch)(int), int threads) {
    double best = 1e9;
    for (int i = 0; i < BATCHES; i++) {
        double start = omp_get_wtime();
        batch(threads);
        double seconds = omp_get_wtime() - start;
        best = seconds < best ? seconds : best;
    }
    printf("%s %.1f\n", name, best * 1e9 / REPEATS);
}

int main(void) {
    measure("region,1-thread", regions, 1);
    measure("barrier", barriers, 1);
    measure("task", tasks, 1);
    measure("critical", locks, 1);
    measure("region,2-threads", regions, 2);
    return 0;
}
