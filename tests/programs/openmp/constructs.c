/* Every way to open a region, make a task or take a lock gives its known result. */
#include <assert.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

/* Clang passes each as an argument of its own, so most travel on the stack. */
static void many_variables(void) {
    long a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, i = 9, j = 10, k = 11, sum = 0;
    double half = 0.5;
#pragma omp parallel num_threads(2) firstprivate(half) reduction(+ : sum)
    sum += a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k + (long)(4 * half);
    assert(sum == 2 * 508);
#pragma omp parallel num_threads(2) reduction(+ : sum)
    sum -= a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k;
    assert(sum == 4);
}

static long count;

static void add(long amount) { __atomic_add_fetch(&count, amount, __ATOMIC_RELAXED); }

static void expect(long wanted) {
    assert(count == wanted);
    count = 0;
}

static void regions(void) {
#pragma omp parallel num_threads(3)
    add(omp_get_num_threads());
    expect(9);
#pragma omp parallel for schedule(dynamic, 3) num_threads(2)
    for (int i = 10; i < 100; i += 7) add(i);
    expect(676);
#pragma omp parallel for schedule(runtime) num_threads(2)
    for (int i = 0; i < 10; i++) add(i);
    expect(45);
#pragma omp parallel sections num_threads(2)
    {
#pragma omp section
        add(1);
#pragma omp section
        add(10);
    }
    expect(11);
#pragma omp teams num_teams(2)
#pragma omp distribute parallel for
    for (int i = 0; i < 10; i++) add(i);
    expect(45);
}

static void tasks(void) {
    long sum = 0;
#pragma omp parallel num_threads(2) reduction(task, + : sum)
#pragma omp task in_reduction(+ : sum)
    sum += 21;
    assert(sum == 42);
#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp taskloop grainsize(2)
        for (int i = 5; i < 50; i += 3) add(i);
        expect(390);
        int value = 1;
#pragma omp task depend(inout : value) shared(value)
        value += 2;
#pragma omp task depend(inout : value) shared(value) priority(1) untied
        value *= 5;
#pragma omp taskwait
        assert(value == 15);
    }
}

static void exclusion(void) {
    omp_nest_lock_t nest;
    omp_lock_t plain;
    omp_init_nest_lock(&nest);
    omp_init_lock(&plain);
    long double wide = 0;
    int next = 0, named = 0, locked = 0;
#pragma omp parallel num_threads(3)
    {
        int copied = 0;
#pragma omp single copyprivate(copied)
        copied = 7;
        assert(copied == 7);
#pragma omp for ordered schedule(static, 1)
        for (int i = 0; i < 9; i++) {
#pragma omp ordered
            next = next == i ? i + 1 : -1;
        }
#pragma omp critical(name)
        named++;
#pragma omp atomic
        wide += 1;
        omp_set_nest_lock(&nest);
        int depth = omp_test_nest_lock(&nest);
        assert(depth == 2);
        omp_unset_nest_lock(&nest);
        omp_unset_nest_lock(&nest);
        while (!omp_test_lock(&plain)) sched_yield();
        locked++;
        omp_unset_lock(&plain);
    }
    assert(next == 9 && named == 3 && wide == 3 && locked == 3);
}

static void descend(int depth) {
    add(1);
#pragma omp parallel num_threads(2)
    if (depth > 0 && omp_get_thread_num() == 0) descend(depth - 1);
}

static void *open_from_a_thread(void *unused) {
#pragma omp parallel num_threads(2)
    add(1);
    return unused;
}

static void fork_in_a_region(void) {
    pid_t child = 0;
#pragma omp parallel num_threads(1)
    child = fork();
    if (child == 0) _exit(7);
    int status;
    waitpid(child, &status, 0);
    assert(WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

#ifndef __clang__
/* What GCC called before 4.9. */
void GOMP_parallel_start(void (*)(void *), void *, unsigned);
void GOMP_parallel_end(void);

FRAME static void old_body(void *seconds) { BURN(*(double *)seconds); }

FRAME static void old_region(void) {
    double seconds = 0.02;
    GOMP_parallel_start(old_body, &seconds, 2);
    old_body(&seconds);
    GOMP_parallel_end();
}
#endif

int main(int argument_count, char **arguments) {
    omp_set_max_active_levels(1);
    for (int round = 0; round < 30; round++) {
        many_variables();
        regions();
        tasks();
        exclusion();
        descend(99);
        expect(100);
        pthread_t thread;
        pthread_create(&thread, NULL, open_from_a_thread, NULL);
        pthread_join(thread, NULL);
        expect(2);
    }
#ifndef __clang__
    old_region();
#endif
    /* Only libgomp lets a child leave the region. */
    if (argument_count > 1 && arguments[1][0] == 'f') fork_in_a_region();
    puts("all as expected");
    return 0;
}
