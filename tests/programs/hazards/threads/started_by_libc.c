/* Callbacks on threads that libc starts for timers and asynchronous I/O. */
#include <aio.h>
#include <semaphore.h>

#include "../hazard.h"

static sem_t done;

static void callback(union sigval unused) {
    change_mask(SIG_SETMASK, only(SIGURG));
    CHECK(is_blocked(SIGURG));
    in_thread(worker);
    in_child(worker);
    sem_post(&done);
}

int main(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = callback};
    struct itimerspec once = {.it_value = {0, 1000}};
    timer_t timer;
    sem_init(&done, 0, 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &once, NULL) == 0 && sem_wait(&done) == 0);

    char byte;
    struct aiocb request = {.aio_buf = &byte, .aio_nbytes = 1, .aio_sigevent = event};
    request.aio_fildes = open("/dev/zero", O_RDONLY);
    CHECK(aio_read(&request) == 0 && sem_wait(&done) == 0 && aio_return(&request) == 1);
}
