/* Turns hprun's sampling on and off, for every thread of the calling process.

   There is no library to link, beyond -ldl before glibc 2.34. Without hprun, the calls do nothing.
   `hprun -ds` starts the program with sampling off. */
#ifndef HPRUN_H
#define HPRUN_H

#include <dlfcn.h>

/* The runtime is found by name, as a weak symbol would be fixed at null in a non-PIE link. */
static __inline__ int hprun_call_runtime(void **cache, const char *name) {
    union {
        void *address;
        int (*function)(void);
    } found;
    found.address = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (!found.address) {
        found.address = dlsym(0, name); /* 0 is RTLD_DEFAULT, which needs _GNU_SOURCE. */
        if (!found.address) {
            dlerror();
            found.address = cache; /* Stands for "not under hprun". */
        }
        __atomic_store_n(cache, found.address, __ATOMIC_RELAXED);
    }
    return found.address == cache ? 0 : found.function();
}

static __inline__ void hprun_sampling_start(void) {
    static void *cache;
    hprun_call_runtime(&cache, "hprun_sampling_start");
}

static __inline__ void hprun_sampling_stop(void) {
    static void *cache;
    hprun_call_runtime(&cache, "hprun_sampling_stop");
}

/* 1 while samples are being taken; 0 otherwise, and without hprun. */
static __inline__ int hprun_sampling_is_active(void) {
    static void *cache;
    return hprun_call_runtime(&cache, "hprun_sampling_is_active");
}

#endif
