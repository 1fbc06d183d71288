// Each file is used in one way.
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE __attribute__((noipa))

static char buffer[1 << 20];
static int shared;
static FILE *unflushed;

static int create(const char *path) { return open(path, O_RDWR | O_CREAT | O_TRUNC, 0600); }

CASE static void put(int file, int bytes) { assert(write(file, buffer, bytes) == bytes); }

// These two reach `write` with one stack pointer and one return address.
CASE static void header(int file) {
    put(file, 10);
    __asm__ volatile("");
}

CASE static void body(int file) {
    put(file, 1000);
    __asm__ volatile("");
}

CASE static void posix(void) {
    int file = create("posix");
    struct iovec parts[] = {{buffer, 30}, {buffer, 70}};
    struct stat status;
    for (int i = 0; i < 100; i++) {
        header(file);
        body(file);
    }
    assert(pread(file, buffer, sizeof buffer, 0) == 101000 && preadv(file, parts, 2, 0) == 100);
    assert(fsync(file) == 0 && fstat(file, &status) == 0 && stat("./posix", &status) == 0);
    int copy = create("copy");
    assert(sendfile(copy, file, &(off_t){0}, 500) == 500);
    close(copy);
    close(file);
}

CASE static void stdio(void) {
    FILE *stream = fopen("stdio", "w");
    for (int i = 0; i < 1000; i++) fprintf(stream, "%09d\n", i);
    stream = freopen("stdio", "r", stream);
    while (getc(stream) != EOF) continue;
    fclose(stream);
}

CASE static void pipes_and_sockets(void) {
    int ends[2];
    assert(pipe(ends) == 0);
    put(ends[1], 11);
    assert(read(ends[0], buffer, 100) == 11);
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    put(ends[0], 13);
    assert(mkfifo("fifo", 0600) == 0);
    put(open("fifo", O_RDWR), 17);
}

static void on_signal(int signal) { put(shared, signal == SIGUSR1); }

CASE static void descriptors(void) {
    assert(mkdir("folder", 0700) == 0);
    int first = openat(open("folder", O_RDONLY), "../followed", O_WRONLY | O_CREAT, 0600);
    shared = fcntl(first, F_DUPFD, 100);
    dup2(first, 50);
    close(first);
    put(50, 2);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    if (fork() == 0) {
        put(shared, 4);
        _exit(0);
    }
    if (vfork() == 0) {
        dup2(STDERR_FILENO, shared);
        assert(chdir("/") == 0 && access("etc", F_OK) == 0);
        _exit(0);
    }
    while (wait(NULL) > 0) continue;
    put(shared, 8);
    put(create("followed"), 16);
    assert(chdir("folder") == 0);
    put(create("inner"), 32);
}

CASE static void failures(void) {
    const char *volatile nowhere = (const char *)8;
    assert(open("missing", O_RDONLY) == -1 && errno == ENOENT);
    assert(open(nowhere, O_RDONLY) == -1 && errno == EFAULT);
    assert(read(999, buffer, 1) == -1 && errno == EBADF);
}

int main(void) {
    posix();
    stdio();
    pipes_and_sockets();
    descriptors();
    failures();
    assert(syscall(SYS_write, create("raw"), buffer, sizeof buffer) == sizeof buffer);
    // libc flushes this after every exit handler.
    unflushed = fopen("unflushed", "w");
    fputs("last", unflushed);
}
