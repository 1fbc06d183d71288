/* Fills its callers' frames with garbage while it computes, as stack-copying coroutines do. */
#include "../hazard.h"

enum { WORDS = 64 };

FRAME static void scribble(volatile uintptr_t *frames) {
    static uintptr_t saved[WORDS];
    const uintptr_t garbage[] = {0, -1, (uintptr_t)frames, (uintptr_t)scribble + 40,
                                 (uintptr_t)wander_from + 30, (uintptr_t)saved};
    for (int i = 0; i < WORDS; i++) {
        saved[i] = frames[i];
    }
    for (int round = 0; round < 40; round++) {
        for (int i = 0; i < WORDS; i++) {
            frames[i] = garbage[(round + i * (round / COUNT(garbage))) % COUNT(garbage)];
        }
        BURN(0.002);
    }
    for (int i = 0; i < WORDS; i++) {
        frames[i] = saved[i];
    }
}

FRAME static void descend(int depth) {
    if (depth > 0) {
        descend(depth - 1);
    } else {
        scribble(__builtin_frame_address(0));
    }
}

int main(void) {
    descend(WORDS);
    sampled("[partial];scribble");
    WORK();
}
