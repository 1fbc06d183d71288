// Something for a compiler to work on: templates that go deep.
#include <map>
#include <regex>
#include <string>

int count_words(const std::string &text) {
    std::map<std::string, int> counts;
    const std::regex word("[a-z]+");
    for (std::sregex_iterator match(text.begin(), text.end(), word), end; match != end; ++match)
        counts[match->str()]++;
    return static_cast<int>(counts.size());
}
