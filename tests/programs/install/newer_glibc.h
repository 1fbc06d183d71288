/* What the test programs use of later glibcs and kernels, for scripts/test-package on x86-64. */
#ifndef __ASSEMBLER__
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_execveat
#define SYS_execveat 322
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define AT_MINSIGSTKSZ 51

#define closefrom(first) syscall(SYS_close_range, first, ~0u, 0)
#define gettid() ((pid_t)syscall(SYS_gettid))
#define memfd_create(name, flags) ((int)syscall(319, name, flags))
#define tgkill(process, thread, signal) syscall(SYS_tgkill, process, thread, signal)
#endif
