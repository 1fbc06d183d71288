/* Does its arguments in turn, and no I/O but to stdout. */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#ifdef WITH_MPI
#include <mpi.h>
#endif

FRAME static void work(void) { BURN(0.3); }

FRAME static void await_input(void) { getchar(); }

FRAME static void left(void) { BURN(0.01); }

FRAME static void right(void) { BURN(0.01); }

/* Each depth is a new call path, so that the profile has to grow. */
FRAME static void *descend(void *depth) {
    if (depth) {
        descend((char *)depth - 1);
    } else {
        BURN(0.01);
    }
    return depth;
}

FRAME static void child_and_thread(long round) {
    pthread_t thread;
    pthread_create(&thread, NULL, descend, (void *)(100 + round));
    pthread_join(thread, NULL);
    if (fork() == 0) {
        descend(NULL);
        exit(0);
    }
    wait(NULL);
}

static int entries(const char *path) {
    int count = 0;
    DIR *list = opendir(path);
    while (readdir(list)) {
        count++;
    }
    closedir(list);
    return count;
}

static void look_around(void) {
    sigset_t pending;
    sigpending(&pending);
    int has_child = waitpid(-1, NULL, WNOHANG) != -1 || errno != ECHILD;
    printf("children %d, SIGCHLD %d, threads %d, descriptors %d\n", has_child,
           sigismember(&pending, SIGCHLD), entries("/proc/self/task"), entries("/proc/self/fd"));
}

static void take(const char *step) {
    if (strcmp(step, "work") == 0) {
        work();
    } else if (strcmp(step, "block") == 0) {
        await_input();
    } else if (strcmp(step, "busy") == 0) {
        for (long round = 0; round < 20; round++) {
            child_and_thread(round);
        }
    } else if (strcmp(step, "forever") == 0) {
        for (;;) {
            left();
            right();
        }
    } else if (strcmp(step, "look") == 0) {
        look_around();
    } else if (strcmp(step, "umask") == 0) {
        umask(0);
    } else if (strcmp(step, "abort") == 0) {
        abort();
#ifdef WITH_MPI
    } else if (strcmp(step, "init") == 0) {
        MPI_Init(NULL, NULL);
    } else if (strcmp(step, "MPI_Abort") == 0) {
        int rank;
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1) {
            MPI_Abort(MPI_COMM_WORLD, 3);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (strcmp(step, "finalize") == 0) {
        MPI_Finalize();
#endif
    } else {
        kill(0, atoi(step));
    }
}

int main(int argc, char **argv) {
    for (int index = 1; index < argc; index++) {
        take(argv[index]);
        printf("did %s\n", argv[index]);
        fflush(stdout);
    }
}
