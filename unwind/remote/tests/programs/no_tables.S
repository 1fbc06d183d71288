/* Two functions with no unwind table, which read a byte of standard input by a system call. */
#include <sys/syscall.h>

    .text
    .globl bare_assembly, framed_assembly
    .type bare_assembly, %function
    .type framed_assembly, %function

#ifdef __x86_64__
.macro read_byte
    mov $SYS_read, %eax
    xor %edi, %edi
    mov %rsp, %rsi
    mov $1, %edx
    syscall
.endm

/* The frame pointer holds data. */
bare_assembly:
    push %rbp
    sub $48, %rsp
    mov $77, %ebp
    read_byte
    add $48, %rsp
    pop %rbp
    ret
    .size bare_assembly, . - bare_assembly

/* Only the frame pointer leads out. */
framed_assembly:
    push %rbp
    mov %rsp, %rbp
    sub $200, %rsp
    and $-64, %rsp
    read_byte
    leave
    ret
    .size framed_assembly, . - framed_assembly
#else
.macro read_byte
    mov x8, SYS_read
    mov x0, 0
    mov x1, sp
    mov x2, 1
    svc 0
.endm

bare_assembly:
    stp x29, x30, [sp, -16]!
    sub sp, sp, 48
    mov x29, 77
    read_byte
    add sp, sp, 48
    ldp x29, x30, [sp], 16
    ret
    .size bare_assembly, . - bare_assembly

framed_assembly:
    stp x29, x30, [sp, -16]!
    mov x29, sp
    sub x9, sp, 200
    and sp, x9, -64
    read_byte
    mov sp, x29
    ldp x29, x30, [sp], 16
    ret
    .size framed_assembly, . - framed_assembly
#endif

    .section .note.GNU-stack, "", %progbits
