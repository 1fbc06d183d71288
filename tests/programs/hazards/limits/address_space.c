/* Leaves itself no room for another mapping, for a while. */
#include "../hazard.h"

static void *wanderer(void *unused) {
    wander(WORK_SECONDS);
    return unused;
}

int main(void) {
    WORK();
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, map_stack(1 << 18), 1 << 18);
    void *volatile heap = malloc(1 << 16);
    free(heap);

    struct rlimit usual, tight;
    CHECK(getrlimit(RLIMIT_AS, &usual) == 0);
    tight = (struct rlimit){process_status("VmSize:") << 10, usual.rlim_max};
    CHECK(setrlimit(RLIMIT_AS, &tight) == 0);
    CHECK(mmap(NULL, 1 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    wanderer(NULL);
    CHECK(pthread_create(&thread, &attributes, wanderer, NULL) == 0);
    join(thread);
    in_child(wanderer);

    CHECK(setrlimit(RLIMIT_AS, &usual) == 0);
    in_thread(worker);
}
