/* Has seccomp kill it for some calls, and computes on.
   Usage: deadly_filter strict|all-but-its-own|some-mappings|rebooting */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#include "../hazard.h"

#ifndef SECCOMP_RET_KILL_PROCESS
#define SECCOMP_RET_KILL_PROCESS 0x80000000U
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define IF(test, value, action) BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1), ANSWER(action)
#define INSTALL(...)                                                                 \
    do {                                                                             \
        struct sock_filter filter[] = {LOAD(nr), __VA_ARGS__};                       \
        struct sock_fprog program = {COUNT(filter), filter};                         \
        CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, \
                      &program) == 0);                                               \
    } while (0)

static void *spin(void *unused) {
    for (;;) {
        SPIN(1000);
    }
    return unused;
}

int main(int argc, char **argv) {
    const char *kind = argv[argc - 1];
    WORK();
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (strcmp(kind, "strict") == 0) {
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) {
            skip("strict mode cannot follow the filter that this process inherited");
        }
        SPIN(30000000);
        syscall(SYS_exit, 0);
    } else if (strcmp(kind, "all-but-its-own") == 0) {
        /* With more threads than CPUs, one may be preempted in the sample's handler. */
        for (int thread = 0; thread < 6; thread++) {
            start_thread(spin, NULL);
        }
        usleep(20000);
        INSTALL(IF(BPF_JEQ, SYS_exit_group, ALLOW), ANSWER(KILL_PROCESS));
        SPIN(30000000);
    } else if (strcmp(kind, "some-mappings") == 0) {
        INSTALL(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3), LOAD(args[3]),
                IF(BPF_JSET, MAP_SHARED, TRAP), ANSWER(ALLOW));
        wander(WORK_SECONDS);
        CHECK(system("exit 3") == W_EXITCODE(3, 0));
        execl("/bin/true", "true", NULL);
    } else if (strcmp(kind, "rebooting") == 0) {
        INSTALL(IF(BPF_JEQ, SYS_reboot, KILL_PROCESS), ANSWER(ALLOW));
        WANDER();
    }
}
