/* Handles its own faults, as a collector with write barriers does. It must see no other. */
#include "../hazard.h"

static char *volatile page;
static volatile long faults;

static void unprotect(int signal, siginfo_t *info, void *context) {
    CHECK(info->si_addr == page && mprotect(page, 1, PROT_READ | PROT_WRITE) == 0);
    faults++;
}

FRAME static void fault_often(void) {
    long writes = 0;
    FOR_SECONDS(0.1) {
        CHECK(mprotect(page, 1, PROT_NONE) == 0);
        *(volatile char *)page = 1;
        CHECK(faults == ++writes);
    }
    sampled(__func__);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGBUS, &action, NULL) == 0);
    page = map(1, PROT_NONE);
    fault_often();
    WORK();
}
