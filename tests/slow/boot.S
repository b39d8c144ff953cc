/* A ROM that takes an emulated PC from reset to a C program at 1 MiB, with AVX-512 on. */
    .set ROM, 0xf0000
    .code16
start:
    lgdtl %cs:table - start
    xorw %ax, %ax
    movw %ax, %ds
    movl $0x2003, 0x1000        /* one page of 1 GiB maps addresses to themselves */
    movl $0x83, 0x2000
    movl $0x1000, %eax
    movl %eax, %cr3
    movl $0x40620, %eax         /* long addresses, SSE and xsave */
    movl %eax, %cr4
    movl $0xc0000080, %ecx      /* long mode */
    rdmsr
    orl $0x100, %eax
    wrmsr
    movl $0x80000013, %eax      /* protection and paging */
    movl %eax, %cr0
    ljmpl $8, $ROM + long_mode - start

    .code64
long_mode:
    xorl %ecx, %ecx             /* every vector register */
    xorl %edx, %edx
    movl $0xe7, %eax
    xsetbv
    movl $0x4000000, %esp
    movl $0x100000, %eax
    call *%rax
    lidt 0x3000                 /* with no handlers, a fault ends the run */
    ud2

descriptors:
    .quad 0, 0x00af9b000000ffff
table:
    .word 15
    .long ROM + descriptors - start

    .org 0xfff0
    .code16
    ljmp $ROM >> 4, $0
    .org 0x10000
