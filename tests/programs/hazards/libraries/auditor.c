/* An LD_AUDIT library, which puts the loader's profiling trampoline on every call between modules. */
#include <link.h>

unsigned la_version(unsigned version) { return version; }

unsigned la_objopen(struct link_map *module, Lmid_t namespace, uintptr_t *cookie) {
    return LA_FLG_BINDTO | LA_FLG_BINDFROM;
}

#if defined(__x86_64__)
ElfW(Addr) la_x86_64_gnu_pltenter(ElfW(Sym) * symbol, unsigned index, uintptr_t *from,
                                  uintptr_t *to, La_x86_64_regs *registers, unsigned *flags,
                                  const char *name, long *frame_bytes) {
    return symbol->st_value;
}
#endif
