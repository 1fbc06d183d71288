/* main calls pthread_exit. The process lives on in another thread, and ends when that one does. */
#include "../hazard.h"

static pthread_t main_thread;

static void *survivor(void *unused) {
    CHECK(join(main_thread) == &main_thread);
    WANDER();
    in_thread(worker);
    in_child(worker);
    printf("flushed by the last thread\n");
    pthread_exit(unused);
}

int main(void) {
    main_thread = pthread_self();
    WORK();
    start_thread(survivor, NULL);
    pthread_exit(&main_thread);
}
