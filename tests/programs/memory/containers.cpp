#include <cstdlib>
#include <new>
#include <vector>

#define CASE extern "C" __attribute__((noipa))

constexpr std::size_t MB = 1 << 20;

struct alignas(256) Aligned {
    char bytes[2 * MB];
};

static char *volatile kept;
static Aligned *volatile kept_aligned;
static volatile std::size_t too_much = std::size_t{1} << 60;

CASE void array() { kept = new char[3 * MB]; }

CASE void vector() {
    std::vector<char> bytes;
    bytes.reserve(5 * MB);
    __asm__ volatile("" : : "r"(bytes.data()));
}

CASE void aligned() {
    kept_aligned = new Aligned;
    delete kept_aligned;
}

CASE void churn() {
    kept = new char[2000];
    delete[] kept;
}

int main() {
    array();
    vector();
    aligned();
    for (int i = 0; i < 100000; i++) churn();
    try {
        kept = new char[too_much];
    } catch (const std::bad_alloc &) {
        return EXIT_SUCCESS;
    }
    return EXIT_FAILURE;
}
