/* Passes on twenty thousand variables from a thread with a small stack. */
#include "../hazard.h"

enum { VARIABLES = 20000 };
static char *environment[VARIABLES + 1];

static void *replace(void *program) {
    char *arguments[] = {program, "child", NULL};
    CHECK(execve(program, arguments, environment) == 0);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        CHECK(getenv("V0") && getenv("V19999"));
        WORK();
        return 0;
    }
    for (int i = 0; i < VARIABLES; i++) {
        CHECK(asprintf(&environment[i], "V%d=1", i) > 0);
    }
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, sysconf(_SC_THREAD_STACK_MIN));
    CHECK(pthread_create(&thread, &attributes, replace, argv[0]) == 0);
    return join(thread) == NULL;
}
