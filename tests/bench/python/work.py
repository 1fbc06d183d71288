"""Makes calls under a stack of Python frames, and prints how long they took."""

import sys
import time


def leaf(value):
    return value + 1


def descend(depth, calls):
    if depth:
        return descend(depth - 1, calls)
    start = time.perf_counter()
    for value in range(calls):
        leaf(value)
    return time.perf_counter() - start


print("seconds", descend(int(sys.argv[1]) - 3, int(sys.argv[2])), flush=True)
