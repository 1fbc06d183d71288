"""Whole stacks of mpi4py and PyTorch, and CPython's own tests at 10,000 samples a second.

PYTHONS names further interpreters, with their `test` packages, for the last of these.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PYTHON = "/usr/bin/python3"
PROGRAMS = Path(__file__).resolve().parents[1] / "programs/python"
SECONDS = os.environ.get("SECONDS_EACH", "10")
SUITES = [
    "test_thread",
    "test_threading",
    "test_threadsignals",
    "test_signal",
    "test_generators",
    "test_coroutines",
    "test_gc",
]
MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def output(command, folder, check=True):
    return subprocess.run(
        command,
        cwd=folder,
        env=os.environ | MPI,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=check,
    ).stdout


def has_whole_stacks(script, launcher, path):
    """A stack is whole if neither its native frames nor Python's are cut short."""
    with tempfile.TemporaryDirectory() as folder:
        hprun = ["hprun", "-e", "CPUTIME@f2000", "-o", "out"]
        output([*launcher, *hprun, PYTHON, PROGRAMS / script, SECONDS], folder)
        output(["hpprof", "merge", "out"], folder)
        info = json.loads(output(["hpprof", "info", "--json", "out.hpprof"], folder))
        folded = output(
            ["hpprof", "export", "--format", "folded", "out.hpprof"], folder
        )
    samples = sum(t["samples"] for p in info["processes"] for t in p["threads"])
    stacks = [line.rsplit(" ", 1) for line in folded.splitlines()]

    def share(pattern):
        matching = sum(
            int(value) for stack, value in stacks if re.search(pattern, stack)
        )
        return 100 * matching / sum(int(value) for _, value in stacks)

    whole = 100 - share(r"\[partial\]|\[Python frames not read\]")
    print(
        f"{script}: {whole:.3f}% of {samples} stacks are whole, {share(path):.0f}% in {path}"
    )
    return whole >= 99.9 and share(path) > 5


def verdicts(prefix, python, suite):
    with tempfile.TemporaryDirectory() as folder:
        command = [*prefix, python, "-m", "test", "--junit-xml", "results.xml", suite]
        output(command, folder, check=False)
        results = (Path(folder) / "results.xml").read_text()
    cases = re.findall(
        r'<testcase name="([^"]*)"(.*?)(?=<testcase |$)', results, re.DOTALL
    )
    return {
        name: re.findall(r"<(error|failure|skipped)\b", rest) for name, rest in cases
    }


def is_unchanged(python, suite):
    bare = verdicts([], python, suite)
    measured = verdicts(["hprun", "-e", "CPUTIME@f10000", "-o", "out"], python, suite)
    changed = [name for name in bare | measured if bare.get(name) != measured.get(name)]
    print(
        f"{python} {suite}: {len(bare)} tests, changed: {changed or 'none'}", flush=True
    )
    return bool(bare) and not changed


def main():
    results = [
        has_whole_stacks(
            "halo.py",
            ["mpiexec.openmpi", "-n", "2"],
            "^<module>;exchange;MPI_Sendrecv|;smooth",
        ),
        has_whole_stacks("train.py", [], "^<module>;step;.*Linear.forward;.*at::"),
    ]
    for python in [PYTHON, *os.environ.get("PYTHONS", "").split()]:
        results += [is_unchanged(python, suite) for suite in SUITES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
