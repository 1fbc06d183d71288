// Multiplies matrices with OpenBLAS for the CPU seconds given.
#include <cblas.h>
#include <stdlib.h>
#include <time.h>

enum { N = 400 };
static double a[N * N], b[N * N], c[N * N];

int main(int argc, char **argv) {
    for (int i = 0; i < N * N; i++)
        a[i] = b[i] = i % 7;
    while (argc == 2 && clock() < atof(argv[1]) * CLOCKS_PER_SEC)
        cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, N, N, N, 1, a, N, b, N, 0, c, N);
    return 0;
}
