/* A program whose function, file and text all look like markup. The test renames `hostile`. */
#include <pthread.h>

#include "burn.h"

void *hostile(void *argument);

#ifdef WITHOUT_LINES
FRAME void *hostile(void *argument) {
    BURN(0.3);
    return argument;
}
#else
FRAME static void plain(void) {
    BURN(0.2); /* </script><img src=x onerror=alert(2)> <!-- */
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, hostile, NULL);
    plain();
    return pthread_join(thread, NULL);
}
#endif
