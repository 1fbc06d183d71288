#!/usr/bin/env python3
"""What `hprun -e MPI` adds to a call and to a ping-pong, beside another PMPI tool.

Build with `cargo build --release` first. The ping-pong needs two idle cores.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
HPRUN = HERE.parents[2] / "target/release/hprun"
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def figures(command: list[str], folder: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=folder) as own:
        output = subprocess.check_output(
            command, cwd=own, env=os.environ | AS_ROOT, stderr=subprocess.DEVNULL
        )
    lines = [line.partition("\t") for line in output.decode().splitlines()]
    return {name: float(value) for name, tab, value in lines if tab}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpi", choices=["openmpi", "mpich"], default="openmpi")
    parser.add_argument("--tool", type=Path, help="a PMPI library for that MPI")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--ranks", choices=["1", "2"], nargs="+", default=["1", "2"])
    parser.add_argument("--threads", action="store_true", help="MPI_THREAD_MULTIPLE")
    options = parser.parse_args()
    ways = {"bare": [], "hprun": [str(HPRUN), "-e", "MPI"]}
    if options.tool:
        ways["tool"] = ["env", f"LD_PRELOAD={options.tool.resolve()}"]

    best: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = [str(folder / "calls"), *(["multiple"] * options.threads)]
        compiler = [f"mpicc.{options.mpi}", "-O2", "-g", "-o", program[0]]
        subprocess.check_call([*compiler, str(HERE / "calls.c")])
        for ranks in options.ranks * options.rounds:
            for way, prefix in ways.items():
                command = [f"mpiexec.{options.mpi}", "-n", ranks, *prefix, *program]
                for call, ns in figures(command, folder).items():
                    known = best.setdefault(call, {})
                    known[way] = min(ns, known.get(way, ns))
    for call, times in best.items():
        bare = times.pop("bare")
        added = [
            f"{way} +{ns - bare:.0f} ({ns / bare:.2f}x)" for way, ns in times.items()
        ]
        print(f"{call}: bare {bare:.0f} ns, {', '.join(added)}")


if __name__ == "__main__":
    main()
