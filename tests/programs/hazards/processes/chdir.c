/* Leaves the folder that it started in, and removes the one that it moves to. */
#include <sys/stat.h>

#include "../hazard.h"

int main(int argc, char **argv) {
    if (argc == 1) {
        CHECK(mkdir("elsewhere", 0700) == 0 && chdir("elsewhere") == 0);
        WANDER();
        in_child(worker);
        /* This fails if anything was written here. */
        CHECK(rmdir("../elsewhere") == 0);
        return execl(argv[0], argv[0], "again", NULL);
    }
    CHECK(getcwd(NULL, 0) == NULL);
    WANDER();
}
