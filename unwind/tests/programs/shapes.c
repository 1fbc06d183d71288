// Functions of every shape that compilers give a frame, to be run one instruction at a time.
#include <alloca.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SHAPE __attribute__((noinline))

static volatile long sink;
static jmp_buf escape;

long handwritten(long (*callback)(long), long value);

SHAPE long leaf(long n) { return n * 3 + sink; }

SHAPE static long local_leaf(long n) { return n ^ sink; }

SHAPE long calls_without_frame(long n) { return local_leaf(n) + 1; }

SHAPE void use(volatile void *memory) { sink += *(volatile char *)memory; }

SHAPE long recursive(long n) { return n < 2 ? leaf(n) : recursive(n - 1) ^ recursive(n - 2); }

SHAPE long tail_call(long n) { return leaf(n + 1); }

SHAPE long indirect_tail_call(long (*function)(long), long n) { return function(leaf(n)); }

SHAPE long shrink_wrapped(long n) {
    if (n == 0)
        return 7;
    long first = leaf(n), second = leaf(first), third = leaf(second);
    return first * second + third * n;
}

SHAPE long many_arguments(long a, long b, long c, long d, long e, long f, long g, long h, long i,
                          long j, long k) {
    return leaf(a + b) * c + leaf(d + e) * f + leaf(g + h) * i + j * k;
}

SHAPE long variadic(int count, ...) {
    va_list arguments;
    va_start(arguments, count);
    long sum = 0;
    while (count-- > 0)
        sum += leaf(va_arg(arguments, long));
    va_end(arguments);
    return sum;
}

SHAPE long variable_frame(long n) {
    for (long i = 1; i < 3; i++) {
        char array[n * i];
        array[0] = 1;
        use(array);
    }
    return sink;
}

SHAPE long realigned(long n) {
    _Alignas(128) char array[256] = {(char)n};
    use(array);
    return array[1];
}

// gcc finds the caller of this one through a DWARF expression.
SHAPE long realigned_variable_frame(long n, long b, long c, long d, long e, long f, long g, long h,
                                    long i) {
    _Alignas(64) char fixed[64] = {(char)(b + c + d + e + f)};
    // cppcheck-suppress allocaCalled
    char *variable = alloca(n);
    variable[0] = (char)g;
    use(fixed);
    use(variable);
    return h + i;
}

SHAPE long large_frame(long n) {
    char array[70000];
    array[0] = (char)n;
    use(array);
    return array[0];
}

SHAPE long jump_table(long n) {
    long kept = leaf(n);
    switch (n) {
    case 0: return leaf(1) + kept;
    case 1: return recursive(1) - kept;
    case 2: return tail_call(2) * kept;
    case 3: return shrink_wrapped(0) ^ kept;
    case 4: return local_leaf(4) | kept;
    case 5: return realigned(5) & kept;
    default: return 0;
    }
}

SHAPE __attribute__((cold)) void complain(long n) { sink -= n; }

SHAPE long with_cold_part(long n) {
    long kept = leaf(n);
    if (__builtin_expect(n == 1, 0)) {
        complain(kept);
        complain(n);
    }
    if (n < 0)
        abort();
    return kept + leaf(kept);
}

SHAPE static int compare(const void *a, const void *b) {
    return (int)local_leaf(*(const int *)a) - (int)local_leaf(*(const int *)b);
}

SHAPE long through_libc(long n) {
    int numbers[] = {3, 1, (int)n};
    qsort(numbers, 3, sizeof *numbers, compare);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    char text[32];
    snprintf(text, sizeof text, "%d", numbers[0]);
    return (long)strlen(text);
}

SHAPE __attribute__((noreturn)) void leave(volatile char *stepping) {
    sink += leaf(1);
    *stepping = 0;
    longjmp(escape, 1);
}

// Its return address is in the next function, or in the padding before it.
SHAPE __attribute__((noreturn)) void ends_with_call(volatile char *stepping) {
    sink += leaf(2);
    leave(stepping);
}

SHAPE void all_shapes(long n) {
    sink += calls_without_frame(n) + recursive(n) + tail_call(n) + indirect_tail_call(leaf, n);
    sink += shrink_wrapped(n) + many_arguments(n, n, n, n, n, n, n, n, n, n, n);
    sink += variadic(2, n, n) + variable_frame(n) + large_frame(n);
    sink += realigned_variable_frame(n, n, n, n, n, n, n, n, n) + handwritten(shrink_wrapped, n);
    for (long i = 0; i < 7; i++)
        sink += jump_table(i);
    sink += with_cold_part(n) + with_cold_part(1) + through_libc(n);
}

// Clears `stepping` when it is time to stop.
void run(volatile char *stepping) {
    if (setjmp(escape) == 0) {
        all_shapes(3);
        ends_with_call(stepping);
    }
}
