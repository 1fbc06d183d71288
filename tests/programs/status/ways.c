/* Ways to make progress or none, chosen by the argument. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"

static volatile int is_done;

FRAME static void assemble(void) { SPIN(3000000); }

FRAME static void solve(void) { SPIN(3000000); }

FRAME static void iterate(void) {
    while (!is_done) {
        assemble();
        solve();
    }
}

FRAME static void crunch(void) { SPIN(1L << 60); }

FRAME static void await_flag(void) {
    while (!is_done) {
    }
}

/* The buffer needs a frame pointer, and holds the frames that an earlier call left. */
FRAME static void await_input(int size) {
    char buffer[size];
    read(STDIN_FILENO, buffer, 1);
}

FRAME static void handle_signal(int number) { await_input(number); }

FRAME static void cause_signal(void) {
    signal(SIGUSR1, handle_signal);
    raise(SIGUSR1);
}

FRAME static int await_event(void) {
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    return epoll_wait(poller, &event, 1, -1) < 0 ? errno : 0;
}

/* Goes from one blocking call to another, and takes no sample in between. */
FRAME static void doze_then_read(void) {
    sleep(2);
    puts("awake");
    fflush(stdout);
    await_input(64);
}

FRAME int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "";
    /* The tests' tools are no ancestors of ours, which Yama would hold against them. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (!strcmp(way, "private")) {
        prctl(PR_SET_DUMPABLE, 0);
    }
    BURN(0.03);
    puts("ready");
    fflush(stdout);
    if (!strcmp(way, "iterate")) {
        iterate();
    } else if (!strcmp(way, "crunch")) {
        crunch();
    } else if (!strcmp(way, "spin")) {
        await_flag();
    } else if (!strcmp(way, "read") || !strcmp(way, "private")) {
        await_input(4096);
    } else if (!strcmp(way, "doze")) {
        doze_then_read();
    } else if (!strcmp(way, "handler")) {
        cause_signal();
    } else if (!strcmp(way, "epoll")) {
        return await_event();
    }
    puts("done");
    return 0;
}
