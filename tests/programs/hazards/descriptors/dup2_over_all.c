/* Puts its own file on every descriptor but the last few. Nothing may write to it or close it. */
#include <sys/stat.h>

#include "../hazard.h"

enum { COVERED = 1000 };

int main(void) {
    int data = open("data", O_RDWR | O_CREAT, 0600);
    for (int file = 3; file < COVERED; file++) {
        CHECK(dup2(data, file) == file);
    }
    WANDER();
    in_thread(worker);
    in_child(worker);
    for (int file = 3; file < COVERED; file++) {
        struct stat status;
        CHECK(fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0);
        CHECK(fcntl(file, F_GETFD) == 0);
    }
}
