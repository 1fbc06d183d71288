"""Makes and frees frames and code as fast as it can. `NAME_calls` only ever calls `NAME`."""

import sys
import time


def red():
    pass


def red_calls(_=None):
    red()


def blue():
    yield 1


def blue_calls(_=None):
    for _ in blue():
        pass


class Green:
    def __getitem__(self, key):
        return green_calls()


def green():
    pass


def green_calls():
    green()


def fresh(name):
    """Code whose every address is reused by the next."""
    text = f"def {name}():\n for _ in range(300): pass\ndef {name}_calls(): {name}()"
    scope = {}
    exec(text, scope)  # noqa: S102
    scope[f"{name}_calls"]()
    scope.clear()


def odd_runs():
    fresh("aaaa")


def even_runs():
    fresh("bbbb")


def descend(depth):
    """Passes the ends of the data stack's chunks, which are unmapped on the way back."""
    blue_calls()
    if depth:
        descend(depth - 1)


def main():
    end = time.process_time() + float(sys.argv[1])
    while time.process_time() < end:
        for _ in range(20):
            for call in (red_calls, blue_calls, Green().__getitem__):
                sum(1 for _ in map(call, range(10)))
            odd_runs()
            even_runs()
        descend(200)


main()
