/* Starts children through libc's shell, after it has changed or dropped our variables. */
#include <wordexp.h>

#include "../hazard.h"

static void run_in_each_way(const char *program) {
    char command[400], line[100];
    wordexp_t words;
    char **const before = environ;
    snprintf(command, sizeof command, "'%s' child", program);
    CHECK(system(command) == 0);
    FILE *output = popen(command, "r");
    CHECK(fgets(line, sizeof line, output) && pclose(output) == 0);
    say("%s", line);
    snprintf(command, sizeof command, "\"$('%s' child)\"", program);
    CHECK(wordexp(command, &words, 0) == 0 && words.we_wordc == 1);
    say("%s\n", words.we_wordv[0]);
    CHECK(environ == before);
}

static void *set_meanwhile(void *unused) {
    while (access("started", F_OK) != 0) {
        usleep(1000);
    }
    CHECK(setenv("MEANWHILE", "kept", 1) == 0 && creat("set", 0644) >= 0);
    return unused;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        worker(NULL);
        return 0;
    }
    CHECK(setenv("LD_PRELOAD", "libm.so.6", 1) == 0);
    run_in_each_way(argv[0]);
    CHECK(strcmp(getenv("LD_PRELOAD"), "libm.so.6") == 0);
    CHECK(system("grep -q libm.so /proc/self/maps") == 0 && clearenv() == 0);
    run_in_each_way(argv[0]);

    pthread_t other = start_thread(set_meanwhile, NULL);
    CHECK(system(": >started; until [ -e set ]; do sleep 0.01; done") == 0);
    join(other);
    CHECK(strcmp(getenv("MEANWHILE"), "kept") == 0);
}
