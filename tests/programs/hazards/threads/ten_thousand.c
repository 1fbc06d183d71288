/* Ten thousand threads that do next to nothing. They must leave no memory or mapping behind. */
#include "../hazard.h"

static void *echo(void *argument) { return argument; }

static void start_and_join(int count) {
    for (int i = 0; i < count; i += 10) {
        pthread_t threads[10];
        for (int j = 0; j < COUNT(threads); j++) {
            threads[j] = start_thread(echo, &threads[j]);
        }
        for (int j = 0; j < COUNT(threads); j++) {
            CHECK(join(threads[j]) == &threads[j]);
        }
    }
}

int main(void) {
    start_and_join(500);
    long resident_kb = process_status("VmRSS:"), mapped_kb = process_status("VmSize:");
    start_and_join(9500);
    CHECK(process_status("VmRSS:") - resident_kb < 8 << 10);
    CHECK(process_status("VmSize:") - mapped_kb < 128 << 10);
    in_thread(worker);
}
