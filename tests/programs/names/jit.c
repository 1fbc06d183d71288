// A compiler that tells the names of its code in the way that its first argument names: "gdb",
// "jitdump" or "map". It runs `first` for a quarter of its time and `second` for the rest, then ends
// as its second argument says: "exit", "kill", or "fork", which runs `second` in a child.
// "churn" instead frees and remakes entries of gdb's list while another thread runs.
#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

// Counts its argument down to zero.
#if defined(__x86_64__)
static const unsigned char loop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const uint32_t loop[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

struct object {
    Elf64_Ehdr header;
    Elf64_Sym symbols[2];
    char strings[64];
    Elf64_Shdr sections[4];
};

struct entry {
    struct entry *next, *previous;
    struct object *object;
    uint64_t bytes;
};

static volatile struct {
    uint32_t version, action;
    struct entry *latest, *first;
} __jit_debug_descriptor = {1, 0, NULL, NULL};

static void *pages(size_t bytes, int protection) {
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE | protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static struct entry *tell_gdb(const void *code, const char *name) {
    struct object *object = pages(sizeof *object, 0);
    *object = (struct object){
        .header = {.e_ident = "\177ELF\2\1\1", .e_type = ET_REL, .e_shnum = 4,
                   .e_shoff = offsetof(struct object, sections)},
        .symbols[1] = {.st_name = 1, .st_info = STT_FUNC, .st_shndx = 1, .st_size = sizeof loop},
        .sections[1] = {.sh_type = SHT_NOBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                        .sh_addr = (uintptr_t)code, .sh_size = sizeof loop},
        .sections[2] = {.sh_type = SHT_SYMTAB, .sh_offset = offsetof(struct object, symbols),
                        .sh_size = sizeof object->symbols, .sh_link = 3},
        .sections[3] = {.sh_type = SHT_STRTAB, .sh_offset = offsetof(struct object, strings),
                        .sh_size = sizeof object->strings},
    };
    snprintf(object->strings + 1, sizeof object->strings - 1, "%s", name);
    struct entry *entry = pages(sizeof *entry, 0);
    *entry = (struct entry){__jit_debug_descriptor.first, NULL, object, sizeof *object};
    if (entry->next) {
        entry->next->previous = entry;
    }
    __jit_debug_descriptor.first = entry;
    __jit_debug_descriptor.latest = entry;
    __jit_debug_descriptor.action = 1;
    return entry;
}

static void tell_jitdump(const void *code, const char *name) {
    static FILE *dump;
    if (!dump) {
        char path[32];
        snprintf(path, sizeof path, "jit-%d.dump", getpid());
        dump = fopen(path, "w+");
        const uint32_t header[10] = {0x4a695444, 1, sizeof header};
        fwrite(header, sizeof header, 1, dump);
        (void)mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fileno(dump), 0);
    }
    const char file[] = "/src/model.jl";
    uint64_t start = (uintptr_t)code, line = strlen(name);
    const uint64_t lines[] = {2 | (48 + sizeof file) << 32, 0, start, 1, start, line};
    fwrite(lines, sizeof lines, 1, dump);
    fwrite(file, sizeof file, 1, dump);
    uint64_t bytes = 56 + strlen(name) + 1 + sizeof loop;
    const uint64_t load[] = {bytes << 32, 0, 0, start, start, sizeof loop, 0};
    fwrite(load, sizeof load, 1, dump);
    fwrite(name, strlen(name) + 1, 1, dump);
    fwrite(code, sizeof loop, 1, dump);
    fflush(dump);
}

static void tell_map(const void *code, const char *name) {
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%p %zx %s\n", code, sizeof loop, name);
    fclose(map);
}

static void *generate(const char *way, const char *name) {
    char *code = pages(sizeof loop, PROT_EXEC);
    memcpy(code, loop, sizeof loop);
    __builtin___clear_cache(code, code + sizeof loop);
    if (strcmp(way, "gdb") == 0) {
        tell_gdb(code, name);
    } else if (strcmp(way, "jitdump") == 0) {
        tell_jitdump(code, name);
    } else if (strcmp(way, "map") == 0) {
        tell_map(code, name);
    }
    return code;
}

FRAME static void run(void *code, double seconds) {
    FOR_SECONDS(seconds) { ((void (*)(long))code)(200000); }
}

static atomic_bool is_done;

// Leaves the list dangling, in a ring, and with objects that are not what they claim.
static void *churn(void *code) {
    for (unsigned turn = 0; !is_done; turn++) {
        struct entry *entry = tell_gdb(code, "never_run"), *rest = entry->next;
        struct object *object = entry->object;
        entry->next = turn % 2 ? entry : rest;
        object->sections[2].sh_size = turn % 3 ? sizeof object->symbols : UINT64_MAX;
        object->header.e_shoff += turn % 5 ? 0 : UINT64_MAX / 2;
        usleep(200);
        munmap(object, sizeof *object);
        usleep(50);
        munmap(entry, sizeof *entry);
        usleep(50);
        __jit_debug_descriptor.first = rest;
        rest->previous = NULL;
    }
    return NULL;
}

int main(int count, char **arguments) {
    if (count != 3) {
        return 2;
    }
    const char *way = arguments[1], *ending = arguments[2];
    run(generate(way, "first"), 0.1);
    void *second = generate(way, "second");
    if (strcmp(ending, "churn") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, churn, generate("", ""));
        // Code that is new makes each sample read the list.
        FOR_SECONDS(0.3) { run(generate("", ""), 0.001); }
        is_done = 1;
        pthread_join(thread, NULL);
    }
    if (strcmp(ending, "fork") == 0 && fork() != 0) {
        return wait(NULL) < 0;
    }
    run(second, 0.3);
    if (strcmp(ending, "kill") == 0) {
        raise(SIGKILL);
    }
    return 0;
}
