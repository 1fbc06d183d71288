// long handwritten(long (*callback)(long), long value)
//
// Assembly in the manner of BLAS kernels: no call-frame information, a stack that is realigned and
// found again through an ordinary register, and data in the frame pointer.
    .text
    .globl handwritten
    .type handwritten, %function
    .p2align 4
handwritten:
#if defined(__x86_64__)
    sub $24, %rsp
    mov %rbx, (%rsp)
    mov %rbp, 8(%rsp)
    mov %r12, 16(%rsp)
    mov %rsp, %rbx
    sub $0x1080, %rsp
    and $-4096, %rsp
    mov %rdi, %r12
    mov %rsi, %rbp
1:  test %rbp, %rbp
    jz 2f
    mov %rbp, %rdi
    call *%r12
    dec %rbp
    jmp 1b
2:  mov %rbx, %rsp
    mov (%rsp), %rbx
    mov 8(%rsp), %rbp
    mov 16(%rsp), %r12
    add $24, %rsp
    ret
#elif defined(__aarch64__)
    sub sp, sp, #32
    stp x19, x30, [sp]
    stp x29, x20, [sp, #16]
    mov x19, sp
    sub x9, sp, #0x1000
    and sp, x9, #-4096
    mov x20, x0
    mov x29, x1
1:  cbz x29, 2f
    mov x0, x29
    blr x20
    sub x29, x29, #1
    b 1b
2:  mov sp, x19
    ldp x29, x20, [sp, #16]
    ldp x19, x30, [sp], #32
    ret
#endif
    .size handwritten, . - handwritten
    .section .note.GNU-stack, "", %progbits
