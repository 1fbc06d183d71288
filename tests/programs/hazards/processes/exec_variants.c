/* Replaces itself by each kind of exec in turn, straight from computing. */
#include "../hazard.h"

enum { STAGES = 11 };

FRAME static void stage(void) { BURN(0.015); }

static void *exec_from_thread(void *arguments) {
    CHECK(execv(*(char **)arguments, arguments) == 0);
    return NULL;
}

int main(int argc, char **argv) {
    int number = argc > 1 ? atoi(argv[1]) : 0;
    char next[12], *self = argv[0], *name = basename(self);
    /* More arguments than registers carry. */
    CHECK(number == 0 || (argc == 10 && strcmp(argv[9], "h") == 0));
#define ARGUMENTS self, next, "a", "b", "c", "d", "e", "f", "g", "h", NULL
    char *arguments[] = {ARGUMENTS};
    snprintf(next, sizeof next, "%d", number + 1);
    setenv("PATH", strndupa(self, name - self), 1);
    stage();
    switch (number) {
    case 0:
        return execl(self, ARGUMENTS);
    case 1:
        return execlp(name, ARGUMENTS);
    case 2:
        return execle(self, ARGUMENTS, environ);
    case 3:
        return execv(self, arguments);
    case 4:
        return execvp(name, arguments);
    case 5:
        return execvpe(name, arguments, environ);
    case 6:
        return execve(self, arguments, environ);
    case 7:
        return fexecve(open(self, O_RDONLY | O_CLOEXEC), arguments, environ);
    case 8:
        return syscall(SYS_execveat, AT_FDCWD, self, arguments, environ, 0);
    case 9:
        return syscall(SYS_execve, self, arguments, environ);
    case 10:
        in_thread(worker);
        return join(start_thread(exec_from_thread, arguments)) == NULL;
    }
    CHECK(number == STAGES);
    spent((STAGES + 1) * 0.015, "main;stage");
}
