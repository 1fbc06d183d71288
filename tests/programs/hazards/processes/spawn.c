/* posix_spawn, system, popen and wordexp start measured children and leave the parent measured. */
#include <spawn.h>
#include <wordexp.h>

#include "../hazard.h"

int main(int argc, char **argv) {
    if (argc > 1) {
        worker(NULL);
        return 5;
    }
    char *arguments[] = {argv[0], "child", NULL}, line[100];
    pid_t child;
    CHECK(posix_spawn(&child, argv[0], NULL, NULL, arguments, environ) == 0);
    CHECK(status_of(child) == W_EXITCODE(5, 0));
    CHECK(posix_spawnp(&child, argv[0], NULL, NULL, arguments, environ) == 0);
    CHECK(status_of(child) == W_EXITCODE(5, 0));

    /* Only the versions from before glibc 2.15 give a script with no #! line to the shell. */
    int script = open("script", O_WRONLY | O_CREAT, 0755);
    CHECK(write(script, "exit 5\n", 7) == 7 && close(script) == 0);
    int error = posix_spawn(&child, "./script", NULL, NULL, arguments, environ);
    CHECK(error == ENOEXEC || status_of(child) == W_EXITCODE(127, 0));
    error = posix_spawnp(&child, "./script", NULL, NULL, arguments, environ);
    CHECK(error == ENOEXEC || status_of(child) == W_EXITCODE(127, 0));

    setenv("PROGRAM", argv[0], 1);
    CHECK(system("\"$PROGRAM\" child") == W_EXITCODE(5, 0));
    FILE *output = popen("\"$PROGRAM\" child", "r");
    CHECK(fgets(line, sizeof line, output) && pclose(output) == W_EXITCODE(5, 0));
    say("%s", line);
    wordexp_t words;
    CHECK(wordexp("$(echo one two)", &words, 0) == 0 && words.we_wordc == 2);
    WORK();
}
