/* An ordinary program whose profile needs some hundred KB, to be run under a limit. */
#include "../hazard.h"

int main(void) {
    WANDER();
    in_thread(worker);
    in_child(worker);
}
