/* Deletes the measurement folder, as a job's own clean-up might, and carries on. */
#include "../hazard.h"

int main(int argc, char **argv) {
    work();
    if (argc == 1) {
        CHECK(system("rm -rf hprun-*") == 0);
        wander(2 * WORK_SECONDS);
        in_thread(worker);
        in_child(worker);
        return execl(argv[0], argv[0], "again", NULL);
    }
}
