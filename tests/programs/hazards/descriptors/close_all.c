/* Closes every descriptor, again and again. */
#include "../hazard.h"

int main(void) {
    spent(2 * WORK_SECONDS, "main;wander");
    CHECK(syscall(SYS_close_range, 0, ~0u, 0) == 0 || errno == ENOSYS);
    FOR_SECONDS(0.01) {
        for (int file = 0; file < 1024; file++) {
            close(file);
        }
    }
    wander(2 * WORK_SECONDS);
    CHECK(open("/dev/null", O_RDONLY) == 0);
}
