#!/usr/bin/env python3
"""What `hprun -p` costs two running LAMMPS ranks, beside `perf record`.

Build with `cargo build --release` first. It needs two idle cores.

The machine's speed drifts by more than the slowdown. So one run is cut into short
windows, and each window with a sampler is compared with the bare ones on both sides.
The control is a window with no sampler, compared in the same way.
"""

import argparse
import json
import math
import os
import random
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
BINARIES = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")) / "release"
HPRUN, HPPROF = str(BINARIES / "hprun"), str(BINARIES / "hpprof")
MELT = Path("/usr/share/lammps/examples/melt/in.melt")
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
RATE = 200
EVENT = ["-e", f"CPUTIME@f{RATE}"]
WINDOW_SECONDS = 0.3
# A sampler that has just started is still reading unwind tables.
SETTLING_SECONDS = 0.1


def lammps(prefix: list[str], seconds: int) -> list[str]:
    """It logs its step and its clock whenever it has rebuilt the neighbour lists."""
    run = [
        "thermo 20",
        "thermo_style custom step cpu",
        "thermo_modify flush yes",
        f"timer timeout {seconds}",
        "run 1000000000",
    ]
    Path("in").write_text(re.sub(r"(?m)^run.*", "\n".join(run), MELT.read_text()))
    program = ["lmp", "-in", "in", "-log", "log", "-screen", "none"]
    return ["mpiexec.openmpi", "-n", "2", *prefix, *program]


def progress() -> tuple[int, float]:
    """The latest step and its time, or zeros before the run."""
    with open("log", "ab+") as log:
        log.seek(max(0, log.tell() - 200))
        rows = re.findall(rb"\n *(\d+) +([\d.]+) *(?=\n)", log.read())
    return (int(rows[-1][0]), float(rows[-1][1])) if rows else (0, 0)


@contextmanager
def running_ranks() -> Iterator[list[str]]:
    """Gives their pids, once the lattice has melted."""
    with subprocess.Popen(lammps([], 3600), stdin=subprocess.DEVNULL) as job:
        try:
            while progress()[0] < 1000:
                if job.poll() is not None:
                    raise SystemExit("LAMMPS has ended")
                time.sleep(0.1)
            children = subprocess.check_output(["pgrep", "-P", str(job.pid)], text=True)
            yield children.split()
        finally:
            job.terminate()


def cpu_seconds(pids: list[str]) -> float:
    threads = (it for pid in pids for it in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((it / "schedstat").read_text().split()[0]) for it in threads) / 1e9


@contextmanager
def attached(sampler: str, pids: list[str], output: str) -> Iterator[list[str]]:
    """Gives the sampler's pid, if there is one, once it samples."""
    if sampler == "control":
        yield []
        return
    command = {
        "hprun": [HPRUN, *EVENT],
        "perf": [
            *["perf", "record", "-e", "task-clock", "-F", str(RATE), "-D", "-1"],
            *["--call-graph", "dwarf", "--no-buildid", "--no-bpf-event"],
            *["--control", "fd:0"],
        ],
    }[sampler]
    command += ["-p", ",".join(pids), "-o", output]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stderr=pipe, text=True) as process:
        assert process.stdin and process.stderr
        print("enable", file=process.stdin, flush=True)
        said = ""
        while "sampling" not in said and "Events enabled" not in said:
            if not (line := process.stderr.readline()):
                raise SystemExit(f"{sampler} did not start:\n{said}")
            said += line
        try:
            yield [str(process.pid)]
        finally:
            process.send_signal(signal.SIGINT)
            process.stderr.read()


def seconds_per_step() -> float:
    first_step, start = progress()
    time.sleep(WINDOW_SECONDS)
    last_step, end = progress()
    return (end - start) / (last_step - first_step) if end > start else math.inf


def slowdown(pids: list[str], rounds: int) -> None:
    percents: dict[str, list[float]] = {"control": [], "hprun": [], "perf": []}
    shuffler = random.Random(1)
    before = seconds_per_step()
    for _ in range(rounds):
        for sampler in shuffler.sample(list(percents), len(percents)):
            with (
                tempfile.TemporaryDirectory(dir=".") as folder,
                attached(sampler, pids, f"{folder}/output"),
            ):
                time.sleep(SETTLING_SECONDS)
                during = seconds_per_step()
            after = seconds_per_step()
            percents[sampler].append(100 * (2 * during / (before + after) - 1))
            before = after
    print(f"Slowdown: the median of {rounds} windows, and its 95% confidence interval")
    outer = max(0, math.floor(rounds / 2 - 0.98 * math.sqrt(rounds) - 0.5))
    for sampler, values in percents.items():
        values.sort()
        median, low, high = statistics.median(values), values[outer], values[-1 - outer]
        print(f"  {sampler:<8} {median:+.2f}% ({low:+.2f} to {high:+.2f})", flush=True)


@dataclass
class Recording:
    own_percent: float
    bytes_per_cpu_second: float
    report_seconds: float = 0
    whole_percent: float = 0


def record(sampler: str, pids: list[str], seconds: int) -> Recording:
    """The output has the sampler's name. Its own time leaves out its start."""
    with attached(sampler, pids, sampler) as own:
        own_start, start = cpu_seconds(own), cpu_seconds(pids)
        time.sleep(seconds)
        own_seconds, used = cpu_seconds(own) - own_start, cpu_seconds(pids) - start
    files = [Path(sampler), *Path(sampler).glob("*")]
    size = sum(file.stat().st_size for file in files if file.is_file())
    return Recording(100 * own_seconds / used, size / used)


def output_of(*command: str) -> str:
    return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True)


def seconds_for(*command: str) -> float:
    """The faster of two runs, so that the binaries are in the page cache."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        output_of(*command)
        times.append(time.perf_counter() - start)
    return min(times)


def whole_in_hprun() -> float:
    processes = json.loads(output_of(HPPROF, "info", "--json", "hprun"))["processes"]
    threads = [thread for process in processes for thread in process["threads"]]
    partial, samples = (
        sum(it[key] for it in threads) for key in ["partial", "samples"]
    )
    return float(100 * (1 - partial / samples))


def whole_in_perf() -> float:
    text = output_of("perf", "script", "-i", "perf", "--no-inline", "-F", "ip,sym")
    stacks = text.strip().split("\n\n")
    starts = re.compile("__libc_start|start_thread")
    return 100 * statistics.mean(bool(starts.search(stack)) for stack in stacks)


def shares(folder: str) -> dict[str, float]:
    """Each function's inclusive share, in percent."""
    totals: Counter[str] = Counter()
    whole = 0
    for line in output_of(HPPROF, "export", "--format", "folded", folder).splitlines():
        stack, _, value = line.rpartition(" ")
        totals.update(dict.fromkeys(stack.split(";"), int(value)))
        whole += int(value)
    return {function: 100 * value / whole for function, value in totals.items()}


def compare(recordings: dict[str, Recording], seconds: int) -> None:
    hprun, perf = recordings["hprun"], recordings["perf"]
    hprun.report_seconds = seconds_for(HPPROF, "report", "hprun")
    perf.report_seconds = seconds_for("perf", "report", "-i", "perf", "--stdio")
    hprun.whole_percent, perf.whole_percent = whole_in_hprun(), whole_in_perf()
    print(f"A recording of {seconds} s, at {RATE} samples a second")
    for sampler, it in recordings.items():
        print(
            f"  {sampler:<8} own CPU time {it.own_percent:.2f}% of the ranks',",
            f"{it.bytes_per_cpu_second / 1000:.1f} KB a CPU-second,",
            f"report in {it.report_seconds:.2f} s,",
            f"{it.whole_percent:.2f}% of stacks whole",
            flush=True,
        )

    # The time that ranks wait for each other differs from run to run, hence the control.
    for folder in ["launched", "control"]:
        output_of(*lammps([HPRUN, *EVENT, "-o", folder], seconds))
    print("The largest difference from a launched run, in a function's inclusive share")
    launched = shares("launched")
    for folder in ["hprun", "control"]:
        its = shares(folder)
        points, function = max(
            (abs(its.get(it, 0) - launched.get(it, 0)), it) for it in its | launched
        )
        print(f"  {folder:<8} {points:.1f} points, in {function}")


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("--rounds", type=int, default=44, help="about 2.4 s each")
    parser.add_argument("--seconds", type=int, default=12, help="of each recording")
    options = parser.parse_args()
    if min(options.rounds, options.seconds) < 1:
        parser.error("both numbers are at least 1")
    os.environ.update(AS_ROOT, OMP_NUM_THREADS="1", DEBUGINFOD_URLS="")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with running_ranks() as pids:
            slowdown(pids, options.rounds)
            samplers = ["hprun", "perf"]
            recordings = {it: record(it, pids, options.seconds) for it in samplers}
        compare(recordings, options.seconds)


if __name__ == "__main__":
    main()
