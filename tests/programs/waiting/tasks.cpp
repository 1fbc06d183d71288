// TBB's worker looks for tasks between brief parallel loops, while the first thread computes.
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include "burn.h"

FRAME static void serial() { SPIN(10000); }

int main() {
    const tbb::global_control control(tbb::global_control::max_allowed_parallelism, 2);
    tbb::task_arena(2).execute([] {
        FOR_SECONDS(0.4) {
            tbb::parallel_for(0, 2, [](int) {});
            serial();
        }
    });
}
