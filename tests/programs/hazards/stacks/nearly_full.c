/* Computes with too little stack left for the kernel's signal frame, then starts a program there. */
#include <alloca.h>

#include "../hazard.h"

FRAME static void leaving(size_t bytes, void (*function)(void)) {
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, &lowest, &size) == 0);
    // cppcheck-suppress allocaCalled
    volatile char *filler = alloca((char *)&size - (char *)lowest - bytes);
    *filler = 1;
    CHECK(filler - (char *)lowest <= (long)bytes);
    function();
}

static void *fill_and_work(void *unused) {
    leaving(700, work);
    spent(WORK_SECONDS, "fill_and_work;leaving;work");
    return unused;
}

static void start_a_program(void) {
    char *arguments[] = {"true", NULL};
    CHECK(execv("/bin/true", arguments) == 0);
}

/* Lazy binding in a wrapper would need some KB too. */
static void *fill_and_exec(void *unused) {
    leaving(8192, start_a_program);
    return unused;
}

int main(void) {
    in_thread(fill_and_work);
    in_child(fill_and_exec);
    fill_and_work(NULL);
}
