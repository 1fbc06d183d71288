// Runs generated code that keeps garbage in its frame pointer, then other code at the same address.
#include <string.h>
#include <sys/mman.h>

#include "burn.h"

// Each calls its argument from a frame of `size` bytes. Only the size tells them apart.
#if defined(__x86_64__)
#define TEMPLATE(name, size)                                                                       \
    __asm__(".pushsection .rodata\n" #name ": push %rbp; mov $0xdead0, %ebp; sub $" #size ", %rsp\n" \
            "call *%rdi; add $" #size ", %rsp; pop %rbp; ret; .skip 64; .popsection")
#else
#define TEMPLATE(name, size)                                                                       \
    __asm__(".pushsection .rodata; .p2align 2\n" #name ": stp x29, x30, [sp, -16]!; mov x29, 0xdea0\n" \
            "sub sp, sp, " #size "; blr x0; add sp, sp, " #size "\n"                               \
            "ldp x29, x30, [sp], 16; ret; .skip 64; .popsection")
#endif

TEMPLATE(small_frame, 16);
TEMPLATE(large_frame, 96);
extern const char small_frame[] __attribute__((visibility("hidden")));
extern const char large_frame[] __attribute__((visibility("hidden")));

FRAME void first_work(void) { BURN(0.2); }

FRAME void second_work(void) { BURN(0.2); }

FRAME void run(char *page, const char *code, void (*work)(void)) {
    memcpy(page, code, 64);
    __builtin___clear_cache(page, page + 64);
    ((void (*)(void (*)(void)))page)(work);
}

FRAME int main(void) {
    int everything = PROT_READ | PROT_WRITE | PROT_EXEC;
    char *page = mmap(NULL, 4096, everything, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run(page, small_frame, first_work);
    run(page, large_frame, second_work);
    return 0;
}
