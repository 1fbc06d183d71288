/* Blocks in a frame whose size is not fixed, and whose caller has called through a pointer. */
#include <unistd.h>

int main(int argc, char **argv) {
    (void)argv;
    char buffer[argc * 900];
    write(STDOUT_FILENO, "ready\n", 6);
    return read(STDIN_FILENO, buffer, 1) < 0;
}
