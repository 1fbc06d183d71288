#!/usr/bin/env python3
"""What MEMORY and IO add to a call, and MEMORY to clang, beside heaptrack and Darshan.

Each figure is the median of several rounds. Darshan is measured if DARSHAN_LIBRARY
names a libdarshan.so that was built without MPI.
"""

import argparse
import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
HPRUN = os.environ.get("HPRUN", str(HERE.parents[2] / "target/release/hprun"))
SOURCE = """#include <map>
#include <regex>
std::map<std::string, int> counts;
bool has(const std::string &a, const std::string &b) { return counts[a]++ && std::regex_search(a, std::regex(b)); }
"""


def run(command: list[str]) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def call_ns(command: list[str]) -> tuple[float, float]:
    """Straight to libc, and what the tool adds."""
    line = next(it for it in run(command).splitlines() if it.startswith("ns "))
    bare, measured = map(float, line.split()[1:])
    return bare, measured - bare


def cpu_ms(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1e3 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def compare_calls(call: str, tools: dict[str, list[str]], rounds: int) -> None:
    for name, words in tools.items():
        figures = [call_ns([*words, "./calls", call]) for _ in range(rounds)]
        bare, added = map(median, zip(*figures, strict=True))
        print(f"{call:12} {name:10} {bare:8.1f} ns bare {added:+8.1f} ns", flush=True)


def compare_clang(tools: dict[str, list[str]], rounds: int) -> None:
    command = ["clang++", "-O1", "-c", "regex.cpp"]
    ratios: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(rounds):
        bare = cpu_ms(command)
        for name, words in tools.items():
            ratios[name].append(cpu_ms(words + command) / bare)
    for name, its in ratios.items():
        spread = f"{min(its):.3f} to {max(its):.3f}"
        print(f"{'clang':12} {name:10} {median(its):.3f} x the CPU time ({spread})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=["calls", "clang"])
    options = parser.parse_args()
    memory = {"MEMORY": [HPRUN, "-e", "MEMORY"]}
    if shutil.which("heaptrack"):
        memory["heaptrack"] = ["heaptrack"]
    io = {"IO": [HPRUN, "-e", "IO"]}
    if library := os.environ.get("DARSHAN_LIBRARY"):
        variables = ["DARSHAN_ENABLE_NONMPI=1", "DARSHAN_LOGFILE=darshan.log"]
        io["Darshan"] = ["env", *variables, f"LD_PRELOAD={library}"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        run(["gcc", "-O2", "-D_GNU_SOURCE", "-o", "calls", str(HERE / "calls.c")])
        Path("regex.cpp").write_text(SOURCE)
        if options.only != "clang":
            for call in ["malloc", "malloc-1MB", "pread", "stat", "open+close"]:
                tools = memory if call.startswith("malloc") else io
                compare_calls(call, tools, options.rounds)
        if options.only != "calls":
            compare_clang({"CPUTIME": [HPRUN], **memory}, options.rounds)


if __name__ == "__main__":
    main()
