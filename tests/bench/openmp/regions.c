/* Prints the nanoseconds of an empty region through dlsym, which hprun does not see, and through an import.
   Batches of both alternate in one process, because where two threads happen to run outweighs the difference. */
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCHES = 401, REPEATS = 100 };

static void body(void) {}

#ifdef __clang__
#define OPEN __kmpc_fork_call
#define OPEN_NAME "__kmpc_fork_call"
#define ARGUMENTS &place, 1, body, &i
void OPEN(void *place, int count, void (*)(void), ...);
static struct {
    int words[4];
    const char *source;
} place = {{0, 2, 0, 0}, ";unknown;unknown;0;0;;"};
#else
#define OPEN GOMP_parallel
#define OPEN_NAME "GOMP_parallel"
#define ARGUMENTS body, &i, 0, 0
void OPEN(void (*)(void), void *data, unsigned threads, unsigned flags);
#endif

static double batch(__typeof__(OPEN) *volatile open) {
    double start = omp_get_wtime();
    for (int i = 0; i < REPEATS; i++) open(ARGUMENTS);
    return (omp_get_wtime() - start) * 1e9 / REPEATS;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values) {
    qsort(values, BATCHES, sizeof *values, compare);
    return values[BATCHES / 2];
}

int main(void) {
    __typeof__(OPEN) *unseen = dlsym(RTLD_DEFAULT, OPEN_NAME);
    if (unseen == OPEN) {
        fputs("regions: the import has not been redirected\n", stderr);
        return 1;
    }
    for (int threads = 1; threads <= 2; threads++) {
        double bare[BATCHES], added[BATCHES];
        omp_set_num_threads(threads);
        for (int i = 0; i < BATCHES; i++) {
            bare[i] = batch(unseen);
            added[i] = batch(OPEN) - bare[i];
        }
        printf("region,%d-thread %.1f - %.1f\n", threads, median(bare), median(bare) + median(added));
    }
    return 0;
}
