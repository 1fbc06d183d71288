// A thread that spends its time in the standard library's templates.
#include <algorithm>
#include <cstdlib>
#include <thread>
#include <vector>

#include "burn.h"

FRAME void order(std::vector<int> &values) {
    std::sort(values.begin(), values.end()); // the sort
}

FRAME void work() {
    std::vector<int> shuffled(20000);
    std::generate(shuffled.begin(), shuffled.end(), std::rand);
    while (thread_cpu_seconds() < 0.2) {
        std::vector<int> values = shuffled;
        order(values);
    }
}

int main() {
    std::thread(work).join();
}
