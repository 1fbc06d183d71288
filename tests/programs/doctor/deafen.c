/* A preloaded library that blocks every signal by system call, in each thread that names itself. */
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int pthread_setname_np(pthread_t thread, const char *name) {
    unsigned long all = ~0UL;
    syscall(SYS_rt_sigprocmask, 0, &all, NULL, sizeof all);
    return prctl(PR_SET_NAME, name);
}
