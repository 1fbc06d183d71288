/* Linked with eager_library.c. */
#include "../hazard.h"

void finish(void);

int main(void) {
    finish();
    WORK();
}
