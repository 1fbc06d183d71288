/* Is stopped and continued, as by a batch system. The pause is not CPU time. */
#include "../hazard.h"

int main(void) {
    pid_t child = fork();
    if (child == 0) {
        WORK();
        raise(SIGSTOP);
        WORK();
        return 0;
    }
    int status;
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    usleep(200000);
    CHECK(kill(child, SIGCONT) == 0 && status_of(child) == 0);
}
