// Throws from several threads, so that samples land inside the C++ unwinder, and through a handler.
#include <execinfo.h>

#include <stdexcept>
#include <thread>

#include "../hazard.h"

struct Counted {
    long &count;
    ~Counted() { count++; }
};

FRAME static void descend(int depth, long &destroyed) {
    Counted counted{destroyed};
    if (depth == 0) {
        void *frames[32];
        CHECK(backtrace(frames, COUNT(frames)) > 10);
        throw std::runtime_error("thrown");
    }
    descend(depth - 1, destroyed);
}

extern "C" FRAME void throw_often() {
    FOR_SECONDS(0.1) {
        long destroyed = 0;
        try {
            descend(10, destroyed);
        } catch (const std::runtime_error &) {
        }
        CHECK(destroyed == 11);
    }
    spent(0.1, __func__);
}

int main() {
    std::thread other(throw_often);
    throw_often();
    other.join();
    sampled("throw_often;__cxa_throw");
}
