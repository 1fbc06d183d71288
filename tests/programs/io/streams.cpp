#include <fstream>
#include <string>

int main() {
    std::ofstream("streamed") << std::string(100000, 'x') << '\n';
    std::string line;
    std::ifstream in("streamed");
    return std::getline(in, line) ? 0 : 1;
}
