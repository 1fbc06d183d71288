/* Callbacks on threads that libc starts for timers, message queues and asynchronous I/O. */
#include <aio.h>
#include <mqueue.h>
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

static void compute(union sigval value) {
    CHECK(value.sival_int == 7);
    WORK();
    sem_post(&done);
}

static void compute_on_timer_and_message(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = compute};
    struct itimerspec once = {.it_value = {0, 1000}};
    char name[40];
    timer_t timer;
    event.sigev_value.sival_int = 7;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &once, NULL) == 0 && sem_wait(&done) == 0);

    snprintf(name, sizeof name, "/hazard-%d", getpid());
    mqd_t queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, NULL);
    if (queue >= 0) {
        CHECK(mq_unlink(name) == 0 && mq_notify(queue, &event) == 0);
        CHECK(mq_send(queue, "", 1, 0) == 0 && sem_wait(&done) == 0);
    }
}

int main(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = callback};
    struct itimerspec once = {.it_value = {0, 1000}};
    timer_t timer;
    sem_init(&done, 0, 0);
    compute_on_timer_and_message();
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &once, NULL) == 0 && sem_wait(&done) == 0);

    char byte;
    struct aiocb request = {.aio_buf = &byte, .aio_nbytes = 1, .aio_sigevent = event};
    request.aio_fildes = open("/dev/zero", O_RDONLY);
    CHECK(aio_read(&request) == 0 && sem_wait(&done) == 0 && aio_return(&request) == 1);
}
