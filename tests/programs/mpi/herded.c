#include "work.h"

int shepherd_rank(void);

int main(void) {
    work(shepherd_rank());
    return 0;
}
