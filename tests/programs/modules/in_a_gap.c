/* Runs its module's own code, and then generated code from the gap after that segment, where the
   kernel also puts the vDSO and other mappings. Link it with a large max-page-size. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "burn.h"

/* Counts its argument down. */
#if defined(__x86_64__)
static const unsigned char LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const uint32_t LOOP[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

FRAME static void own_code(void) { BURN(0.1); }

FRAME void run(void) {
    own_code();
    char *gap = (char *)(((uintptr_t)own_code + 0x80000) & ~(uintptr_t)0xffff);
    int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    if (mmap(gap, 4096, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != gap) {
        abort();
    }
    memcpy(gap, LOOP, sizeof LOOP);
    __builtin___clear_cache(gap, gap + sizeof LOOP);
    FOR_SECONDS(0.1) { ((void (*)(long))gap)(200000); }
}
