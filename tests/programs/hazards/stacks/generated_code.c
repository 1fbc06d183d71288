/* Runs generated code that has no unwind tables, with garbage in its frame and stack pointers. */
#include "../hazard.h"

/* Counts `steps` down, with `frame` as the frame pointer and `stack`, if any, as the stack pointer.
   The true ones are kept inverted, so that no analysis of the instructions recovers them. */
typedef void Loop(long steps, uintptr_t frame, uintptr_t stack);

#if defined(__x86_64__)
__asm__(".section .rodata\n"
        "code: mov %rbp, %r8; mov %rsp, %r9; not %r8; not %r9; mov %rsi, %rbp\n"
        "      test %rdx, %rdx; cmovnz %rdx, %rsp\n"
        "1:    dec %rdi; jnz 1b\n"
        "      not %r8; not %r9; mov %r8, %rbp; mov %r9, %rsp; ret\n"
        "code_end: .text");
#else
__asm__(".section .rodata; .balign 4\n"
        "code: mvn x8, x29; mov x9, sp; mvn x9, x9; mov x29, x1\n"
        "      cbz x2, 1f; mov sp, x2\n"
        "1:    subs x0, x0, 1; b.ne 1b\n"
        "      mvn x29, x8; mvn x9, x9; mov sp, x9; ret\n"
        "code_end: .text");
#endif
/* Through the GOT, aarch64 would give two local labels of one section the same address. */
__attribute__((visibility("hidden"))) extern const char code[], code_end[];

int main(void) {
    char *generated = map(4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(generated, code, (uintptr_t)code_end - (uintptr_t)code);
    __builtin___clear_cache(generated, generated + 4096);
    /* Where the processor can, this makes the code unreadable. */
    CHECK(mprotect(generated, 4096, PROT_EXEC) == 0);

    uintptr_t cycle[2] = {(uintptr_t)cycle, (uintptr_t)work + 5};
    int empty = open("empty", O_RDWR | O_CREAT, 0600);
    const uintptr_t garbage[] = {
        0,
        16,
        0xdeadbeefdeadbee0,
        -16,
        (uintptr_t)map(4096, PROT_NONE) + 2048,
        (uintptr_t)map_stack(4096) + 4096 - 8,
        /* Mapped, but reading it is SIGBUS. */
        (uintptr_t)mmap(NULL, 4096, PROT_READ, MAP_SHARED, empty, 0) + 2048,
        (uintptr_t)cycle,
    };
    for (int i = 0; i < COUNT(garbage); i++) {
        FOR_SECONDS(0.01) { ((Loop *)generated)(200000, garbage[i], 0); }
        FOR_SECONDS(0.01) { ((Loop *)generated)(200000, garbage[i], garbage[i]); }
    }
    sampled("[partial]");
    spent(0.02 * COUNT(garbage), "[generated code]");
    WORK();
}
