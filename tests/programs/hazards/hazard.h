/* What the hazard programs share. Each checks its own behaviour with CHECK, prints the same text on
 * every run, and says there what its profile must show:
 *
 *     spent S A;B    S seconds of CPU time went to B, called directly or not from A
 *     spent S A>B    the same, called directly
 *     sampled A;B    at least one sample came there
 *
 * Only whole stacks count, unless the path starts with a mark such as [partial].
 */
#ifndef HAZARD_H
#define HAZARD_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define WORK_SECONDS 0.04
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define SHARED_FRAME FRAME __attribute__((unused)) static

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) static inline void check_failed(const char *file, int line,
                                                          const char *condition) {
    dprintf(STDERR_FILENO, "%s:%d: failed: %s (errno: %m)\n", file, line, condition);
    _exit(1);
}

/* Ends a program whose hazard this machine cannot produce. */
__attribute__((noreturn)) static inline void skip(const char *reason) {
    dprintf(STDERR_FILENO, "%s", reason);
    _exit(77);
}

/* Prints without a buffer, a lock or malloc, so that it serves in handlers and across forks. */
__attribute__((format(printf, 1, 2))) static inline void say(const char *format, ...) {
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    CHECK(length < COUNT(line) && write(STDOUT_FILENO, line, length) == length);
}

static inline void spent(double seconds, const char *path) { say("spent %g %s\n", seconds, path); }
static inline void sampled(const char *path) { say("sampled %s\n", path); }

SHARED_FRAME void work(void) { BURN(WORK_SECONDS); }

/* Computes, and says that the profile must show it under the calling function. */
#define WORK() (work(), say("spent %g %s>work\n", WORK_SECONDS, __func__))

SHARED_FRAME void *worker(void *result) {
    WORK();
    return result;
}

SHARED_FRAME void wander_from(uint64_t turns, int depth) {
    if (depth == 0) {
        SPIN(20000);
    } else if (turns & 1) {
        wander_from(turns >> 1, depth - 1);
        __asm__ volatile("nop");
    } else {
        wander_from(turns >> 1, depth - 1);
        __asm__ volatile("nop; nop");
    }
}

/* Computes on ever new call paths, so that the profile has to grow by about 2 KB a sample. */
SHARED_FRAME void wander(double seconds) {
    uint64_t turns = 1;
    FOR_SECONDS(seconds) {
        turns = turns * 6364136223846793005u + 1442695040888963407u;
        wander_from(turns ^ turns >> 32, 64);
    }
}

#define WANDER() (wander(2 * WORK_SECONDS), say("spent %g %s;wander\n", 2 * WORK_SECONDS, __func__))

static inline pthread_t start_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static inline void in_thread(void *(*function)(void *)) { join(start_thread(function, NULL)); }

static inline int status_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

static inline void in_child(void *(*function)(void *)) {
    pid_t child = fork();
    if (child == 0) {
        function(NULL);
        _exit(0);
    }
    CHECK(status_of(child) == 0);
}

static inline void handle(int signal, void (*handler)(int), int flags) {
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = flags;
    CHECK(sigaction(signal, &action, NULL) == 0);
}

static inline sigset_t all_signals(void) {
    sigset_t set;
    sigfillset(&set);
    return set;
}

static inline sigset_t only(int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

static inline void change_mask(int how, sigset_t set) {
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
}

static inline int is_blocked(int signal) {
    sigset_t mask;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
    return sigismember(&mask, signal);
}

/* Whether a program may set the signal's disposition. */
static inline int is_catchable(int signal) {
    return signal != SIGKILL && signal != SIGSTOP && (signal <= SIGSYS || signal >= SIGRTMIN);
}

static inline void set_timer(int which, long interval_us) {
    struct itimerval timer = {{0, interval_us}, {0, interval_us}};
    CHECK(setitimer(which, &timer, NULL) == 0);
}

static inline void set_limit(int resource, rlim_t value) {
    struct rlimit limit = {value, value};
    CHECK(setrlimit(resource, &limit) == 0);
}

static inline char *map(size_t bytes, int protection) {
    void *memory = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return (char *)memory;
}

/* A stack with an inaccessible page at each end. */
static inline char *map_stack(size_t bytes) {
    size_t page = getpagesize();
    char *stack = map(bytes + 2 * page, PROT_NONE) + page;
    CHECK(mprotect(stack, bytes, PROT_READ | PROT_WRITE) == 0);
    return stack;
}

/* A number from /proc/self/status, such as that after "VmRSS:". */
static inline long process_status(const char *field) {
    char text[4096] = "";
    int file = open("/proc/self/status", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    const char *found = strstr(text, field);
    CHECK(found != NULL);
    return atol(found + strlen(field));
}

#endif
