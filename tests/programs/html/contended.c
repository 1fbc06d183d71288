// Two busy threads share one CPU, so each is often kept off it. A third thread only sleeps.
#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noipa)) static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

__attribute__((noipa)) static void compute(double seconds) {
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        for (int i = 0; i < 200000; i++) sink += i;
}

static void *steady(void *unused) {
    compute(0.25);
    return unused;
}

static void *idle(void *unused) {
    pause();
    return unused;
}

int main(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t worker, sleeper;
    pthread_create(&worker, NULL, steady, NULL);
    pthread_create(&sleeper, NULL, idle, NULL);
    compute(0.03); // the brief call
    for (int step = 0; step < 40; step++) {
        compute(0.003); // the long call
        usleep(2000);
    }
    pthread_join(worker, NULL);
    return 0;
}
