/* Each rank works in a function named for it, so that a profile shows whose it really is. */
#ifndef WORK_H
#define WORK_H

#include "burn.h"

#define WORK_SECONDS 0.06

FRAME static void rank_0(void) { BURN(WORK_SECONDS); }
FRAME static void rank_1(void) { BURN(WORK_SECONDS); }
FRAME static void rank_2(void) { BURN(WORK_SECONDS); }
FRAME static void rank_3(void) { BURN(WORK_SECONDS); }
FRAME static void later_rank(void) { BURN(WORK_SECONDS); }

static void work(int rank) {
    static void (*const functions[])(void) = {rank_0, rank_1, rank_2, rank_3, later_rank};
    functions[rank < 4 ? rank : 4]();
}

#endif
