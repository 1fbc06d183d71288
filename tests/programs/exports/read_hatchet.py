"""Reads a database with Hatchet. Prints `STACK NANOSECONDS` of exclusive time, first for the
summary and then for each thread."""

import math
import sys

import hatchet


def functions(node):
    outer = functions(node.parents[0]) if node.parents else []
    is_function = node.frame["type"] == "function"
    return outer + [node.frame["name"].removeprefix("function: ")] * is_function


def show(owner, node, seconds):
    if node.frame["type"] == "function" and not math.isnan(seconds):
        print(";".join([owner, *functions(node)]), round(seconds * 1e9))


summary = hatchet.GraphFrame.from_hpctoolkit_latest(sys.argv[1])
assert {"function", "loop", "line"} <= {
    node.frame["type"] for node in summary.dataframe.index
}
for node, seconds in summary.dataframe["time"].items():
    show("summary", node, seconds)

threads = hatchet.GraphFrame.from_hpctoolkit_latest(
    sys.argv[1], parallel_profiles_mode=True
)
for (node, profile), seconds in threads.dataframe["time"].items():
    identity = threads.metadata.loc[profile]
    show(f"threads;rank {identity['rank']};thread {identity['thread']}", node, seconds)
