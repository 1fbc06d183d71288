/* mlockall charges every later mapping to RLIMIT_MEMLOCK, which is 8 MB for most users. */
#include "../hazard.h"

int main(void) {
    if (mlockall(MCL_FUTURE) != 0) {
        skip("no memory may be locked");
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 17);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, worker, NULL) == 0);
    join(thread);
    CHECK(process_status("VmLck:") > 0);
    WANDER();
    CHECK(process_status("VmLck:") < 1024);
}
