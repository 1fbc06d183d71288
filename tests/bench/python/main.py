"""What Python's frames add to a sample, and how much hprun and py-spy slow a loop of calls.

For the cost with native frames alone, a copy of the interpreter has the one symbol by which hprun
knows it renamed. That needs an interpreter that is linked statically, as Debian's and conda's are.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

WORK = Path(__file__).with_name("work.py")
# py-spy cannot keep up with the first, so it is compared at the second.
HANDLER_RATE, DEFAULT_RATE = 1000, 200
MOST_ADDED_US = 3


def seconds(command, folder, home):
    run = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"PYTHONHOME": home},
        capture_output=True,
        text=True,
        check=False,
    )
    found = re.search(r"^seconds (\S+)", run.stdout, re.MULTILINE)
    if not found:
        raise SystemExit(f"{command} failed:\n{run.stderr}")
    return float(found[1])


def profiled(work, rate, folder, home):
    """The work's seconds, and the handler's microseconds for each sample."""
    out = tempfile.mkdtemp(dir=folder)
    elapsed = seconds(
        ["hprun", "-e", f"CPUTIME@f{rate}", "-o", out, *work], folder, home
    )
    info = json.loads(subprocess.check_output(["hpprof", "info", "--json", out]))
    thread = info["processes"][0]["threads"][0]
    return elapsed, thread["handler_ns"] / thread["samples"] / 1000


def compare(python, depth, options, folder):
    ask = [python, "-c", "import sys; print(sys.base_prefix)"]
    home = subprocess.check_output(ask, text=True).strip()
    unknown = Path(folder) / "unknown"
    original = Path(python).read_bytes()
    unknown.write_bytes(
        original.replace(b"PyEval_EvalFrameEx\0", b"PyEval_EvalFrameXX\0")
    )
    unknown.chmod(0o755)
    work = [WORK, str(depth), str(options.calls)]
    spy = [
        "py-spy",
        "record",
        "--native",
        "-r",
        str(DEFAULT_RATE),
        "-f",
        "raw",
        "-o",
        "spy",
        "--",
    ]
    rounds = []
    for _ in range(options.rounds):
        bare = seconds([python, *work], folder, home)
        ours, _ = profiled([python, *work], DEFAULT_RATE, folder, home)
        _, with_python = profiled([python, *work], HANDLER_RATE, folder, home)
        _, native = profiled([unknown, *work], HANDLER_RATE, folder, home)
        theirs = seconds([*spy, python, *work], folder, home)
        rounds.append((with_python, with_python - native, ours / bare, theirs / bare))
    whole, added, ours, theirs = map(statistics.median, zip(*rounds))
    missed = "" if added <= MOST_ADDED_US else ", MISSED"
    print(
        f"{python}, {depth} frames: {whole:.1f} µs a sample, {added:.1f} for Python's frames "
        f"(target {MOST_ADDED_US}{missed}); time {ours:.2f} × bare, py-spy {theirs:.2f} ×",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--calls", type=int, default=30_000_000)
    parser.add_argument("pythons", nargs="*", default=["/usr/bin/python3"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for python in options.pythons:
            for depth in (10, 40):
                compare(python, depth, options, folder)


main()
