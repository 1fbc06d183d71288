/* Alternates computing with reading, far faster than the kernel's tick, and prints the percentage
   of its CPU time that went to reading. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

FRAME static void compute(void) { SPIN(100000); }

FRAME static void load(int file) {
    static char buffer[4 << 20];
    if (read(file, buffer, sizeof buffer) != sizeof buffer) {
        exit(1);
    }
}

int main(void) {
    int zeroes = open("/dev/zero", O_RDONLY);
    double loading = 0;
    while (thread_cpu_seconds() < 3) {
        compute();
        double start = thread_cpu_seconds();
        load(zeroes);
        loading += thread_cpu_seconds() - start;
    }
    printf("%f\n", 100 * loading / thread_cpu_seconds());
    return 0;
}
