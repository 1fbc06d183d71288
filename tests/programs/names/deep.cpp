// Expression templates nest as deep as the expression is long.
#include "burn.h"

struct Leaf {};
template <class Left, class Right> struct Sum {};
template <int Depth> struct Expression {
    using Type = Sum<typename Expression<Depth - 1>::Type, Leaf>;
};
template <> struct Expression<0> {
    using Type = Leaf;
};

template <int Depth, class Type> FRAME void evaluate(Type) { BURN(0.02); }

int main() {
    evaluate<12>(Expression<12>::Type());
    evaluate<30>(Expression<30>::Type());
    evaluate<200>(Expression<200>::Type());
}
