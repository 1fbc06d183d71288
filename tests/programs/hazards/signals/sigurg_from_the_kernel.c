/* Gets SIGURG from its own timer and from urgent data, with the flags that it asked for. */
#include <arpa/inet.h>
#include <sys/socket.h>

#include "../hazard.h"

static volatile int calls, code, value;

static void note(int signal, siginfo_t *info, void *context) {
    calls++;
    code = info->si_code;
    value = info->si_int;
}

static void expect_signal(int flags) {
    struct sigaction action = {.sa_sigaction = note, .sa_flags = SA_SIGINFO | flags};
    calls = 0;
    CHECK(sigaction(SIGURG, &action, NULL) == 0);
}

static void interrupt_a_read(void) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG};
    event.sigev_value.sival_int = 42;
    struct itimerspec often = {{0, 5000000}, {0, 5000000}};
    timer_t timer;
    int ends[2];
    char byte;
    expect_signal(0);
    CHECK(pipe(ends) == 0 && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &often, NULL) == 0);
    CHECK(read(ends[0], &byte, 1) == -1 && errno == EINTR);
    CHECK(timer_delete(timer) == 0 && calls > 0 && code == SI_TIMER && value == 42);
}

static void receive_urgent_data(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), sender = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, &address, length) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, &address, &length) == 0 && connect(sender, &address, length) == 0);
    CHECK(fcntl(accept(listener, NULL, NULL), F_SETOWN, getpid()) == 0);
    expect_signal(SA_RESETHAND);
    WORK();
    CHECK(calls == 0 && send(sender, "!", 1, MSG_OOB) == 1);
    while (calls == 0) {
        sched_yield();
    }
    CHECK(code == SI_KERNEL && signal(SIGURG, SIG_DFL) == SIG_DFL);
}

int main(void) {
    interrupt_a_read();
    receive_urgent_data();
    WORK();
}
