// threads join COUNT          creates and joins threads in turn; prints nanoseconds for each
// threads join-timed COUNT    the same, where each makes the calls for a CPU timer and no more
// threads work COUNT SECONDS  the threads share that CPU time; prints resident KB while all live
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t barrier;
static double seconds_each;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void *nothing(void *argument) { return argument; }

static void *use_a_timer(void *argument) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
    event._sigev_un._tid = gettid();
    struct itimerspec times = {{0, 5000000}, {0, 5000000}};
    timer_t timer;
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer)) abort();
    timer_settime(timer, 0, &times, NULL);
    timer_delete(timer);
    return argument;
}

__attribute__((noinline)) static void descend(int depth) {
    if (depth > 0) descend(depth - 1);
    while (depth == 0 && seconds(CLOCK_THREAD_CPUTIME_ID) < seconds_each)
        for (volatile int i = 0; i < 100000; i++) {}
    __asm__ volatile("");
}

static void *work(void *argument) {
    descend(28);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return argument;
}

static long resident_kb(void) {
    long kb = 0;
    char line[256];
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    if (!file) abort();
    while (fgets(line, sizeof line, file)) sscanf(line, "Rss: %ld", &kb);
    fclose(file);
    return kb;
}

static void share_work(int count, double total_seconds) {
    pthread_t threads[count];
    seconds_each = total_seconds / count;
    pthread_barrier_init(&barrier, NULL, count);
    for (int i = 1; i < count; i++) pthread_create(&threads[i], NULL, work, NULL);
    descend(28);
    pthread_barrier_wait(&barrier);
    printf("%ld\n", resident_kb());
    pthread_barrier_wait(&barrier);
    for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
}

static void join_in_turn(int count, void *(*routine)(void *)) {
    double start = seconds(CLOCK_MONOTONIC);
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, routine, NULL)) abort();
        pthread_join(thread, NULL);
    }
    printf("%.0f\n", (seconds(CLOCK_MONOTONIC) - start) * 1e9 / count);
}

int main(int argc, char **argv) {
    if (argc == 4)
        share_work(atoi(argv[2]), atof(argv[3]));
    else if (argc == 3)
        join_in_turn(atoi(argv[2]), strcmp(argv[1], "join") ? use_a_timer : nothing);
    return argc < 3;
}
