#!/usr/bin/env python3
"""What hprun-copier costs for a node of busy ranks: CPU time, writes and bytes.

It watches the copier for some rounds at a short interval, and then between rounds, and
gives the sum of the two for a steady job, whose interval is 60 seconds.
"""

import argparse
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STEADY_INTERVAL = 60
SHORT_INTERVAL = 4
ROUNDS = 4


@dataclass
class Usage:
    """A second's worth."""

    cpu_seconds: float
    writes: float
    written_bytes: float


def copier_of(out: Path) -> int:
    variable = f"HPRUN_FOLDER={out}\0".encode()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_copier = (process / "cmdline").read_bytes() == b"hprun-copier\0"
            if is_copier and variable in (process / "environ").read_bytes():
                return int(process.name)
        except OSError:
            continue
    raise SystemExit("no copier runs")


def counters(pid: int) -> tuple[float, int, int]:
    process_cpu_clock = ~pid << 3 | 2
    lines = Path(f"/proc/{pid}/io").read_text().splitlines()
    io = dict(line.split(": ") for line in lines)
    return time.clock_gettime(process_cpu_clock), int(io["syscw"]), int(io["wchar"])


def watch(hprun: Path, program: Path, out: Path, ranks: int, interval: int) -> Usage:
    command = [hprun, "-q", f"--write-interval={interval}", "-o", out, program]
    job = {"PALS_APID": str(os.getpid())}
    started = [
        subprocess.Popen(
            ["nice", *command, "forever"],
            env=os.environ | job | {"PALS_RANKID": str(rank)},
        )
        for rank in range(ranks)
    ]
    try:
        time.sleep(2.5 * SHORT_INTERVAL)
        pid, seconds = copier_of(out), ROUNDS * SHORT_INTERVAL
        before = counters(pid)
        time.sleep(seconds)
        return Usage(*((b - a) / seconds for a, b in zip(before, counters(pid))))
    finally:
        for rank in started:
            rank.kill()
            rank.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="on the file system to measure")
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--hprun", type=Path, default=ROOT / "target/release/hprun")
    arguments = parser.parse_args()
    ranks: int = arguments.ranks
    with (
        tempfile.TemporaryDirectory() as local,
        tempfile.TemporaryDirectory(dir=arguments.directory.resolve()) as shared,
    ):
        programs, program = ROOT / "tests/programs", Path(local, "job")
        compiler = ["gcc", "-O2", "-pthread", f"-I{programs}", "-o", str(program)]
        subprocess.run([*compiler, programs / "storage/job.c"], check=True)
        copying, idle = (
            watch(
                arguments.hprun, program, Path(shared, str(interval)), ranks, interval
            )
            for interval in (SHORT_INTERVAL, 3600)
        )
        time.sleep(1)
    round_seconds = (copying.cpu_seconds - idle.cpu_seconds) * SHORT_INTERVAL
    steady = idle.cpu_seconds + round_seconds / STEADY_INTERVAL
    each = SHORT_INTERVAL / ranks
    print(f"a round of {ranks} ranks: {round_seconds * 1e3:.1f} ms of CPU time")
    print(f"a copy: {copying.writes * each:.1f} writes, ", end="")
    print(f"{copying.written_bytes * each:.0f} bytes")
    print(f"between rounds: {idle.cpu_seconds:.4%} of a core")
    print(f"a steady job: {steady:.4%} of a core (target 0.1%)")


if __name__ == "__main__":
    main()
