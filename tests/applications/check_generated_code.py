"""Holds the time of Numba's and Julia's functions against the programs' own clocks.

Julia is taken from PATH, or else installed by micromamba.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "generated_code"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "hprun-tests"
TOLERANCE_POINTS = 3


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def python_with_numba():
    venv = CACHE / "numba"
    if not (venv / "bin/numba").exists():
        output(sys.executable, "-m", "venv", venv)
        output(venv / "bin/pip", "install", "--quiet", "numba")
    return venv / "bin/python"


def julia():
    installed = shutil.which("julia") or CACHE / "julia/bin/julia"
    if not Path(installed).exists():
        output(
            "micromamba",
            "create",
            "-qy",
            "-p",
            CACHE / "julia",
            "-c",
            "conda-forge",
            "julia",
        )
    return installed


def measure(command, **variables):
    """What the program printed, and the flat report."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "JITDUMPDIR": folder, **variables}
        hprun = ["hprun", "-q", "-e", "CPUTIME@f1000", "-o", f"{folder}/run"]
        printed = output(*hprun, *command, env=environment)
        shutil.rmtree(f"{folder}/.debug", ignore_errors=True)
        report = ["hpprof", "report", "-v", "flat", "-f", "json", "--limit", "0"]
        return printed, json.loads(output(*report, f"{folder}/run"))


def check(title, command, **variables):
    printed, report = measure(command, **variables)
    rows = {row["name"]: row for row in report["rows"]}
    timed = {
        name: float(seconds) for name, seconds in map(str.split, printed.splitlines())
    }
    assert len(timed) == 2, printed
    for name, seconds in timed.items():
        measured = rows[name]["total"]
        print(
            f"{title}: {name} took {seconds:.2f} s, and the report has {measured:.2f} s"
        )
        assert abs(measured - seconds) / sum(timed.values()) * 100 < TOLERANCE_POINTS


check("Numba", [python_with_numba(), PROGRAMS / "heat.py"])
heat = [julia(), "--startup-file=no", PROGRAMS / "heat.jl"]
check("Julia, jitdump", heat, ENABLE_JITPROFILING="1")
check("Julia, GDB JIT list", heat, ENABLE_GDBLISTENER="1")
assert "ENABLE_JITPROFILING=1" in json.dumps(measure(heat)[1]["summary"])
