"""What hprun costs, beside the floor and its peers. See docs/performance.md."""

import argparse
import os
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from figures import interleaved, ratios, show
from profilers import DEFAULT_RATE, REPOSITORY, Lab, Run

PAUSE_RATE = 2000
HANDLER_RATE = 1000
HIGH_RATE = 10_000
PROGRAMS = REPOSITORY / "tests/programs/stacks"
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def lammps(lab: Lab, steps: int) -> list[str]:
    melt = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    name = f"in.{steps}"
    (lab.folder / name).write_text(re.sub(r"(?m)^run.*", f"run {steps}", melt))
    return ["lmp", "-in", name, "-log", "none"]


def hpcc(lab: Lab) -> list[str]:
    """Debian's example, on a grid of one rank."""
    grid = re.sub(r"(?m)^\d+(\s+[PQ]s)", r"1\1", HPCC_INPUT.read_text())
    (lab.folder / "hpccinf.txt").write_text(grid)
    return ["hpcc"]


def pause(lab: Lab, rounds: int) -> None:
    """The pause for one sample, at 2,000 a second"""
    for depth, most_ratio, most_us in [(32, 1.15, 1.5), (256, 1.2, 2)]:
        command = ["./pause", str(depth), "1"]

        def measure(name: str, command: list[str] = command) -> Run:
            if name == "hprun":
                return lab.profile(command, PAUSE_RATE)
            return lab.run(name, command, PAUSE_RATE)

        runs = interleaved(rounds, ["floor", "hprun", *lab.peers()], measure)
        pauses = {
            name: [int(run.stdout.split()[0]) / 1000 for run in its_runs]
            for name, its_runs in runs.items()
        }
        for name, values in pauses.items():
            show(f"{depth} frames, {name}", values, "µs")
        over_floor = ratios(pauses["hprun"], pauses["floor"])
        show(f"{depth} frames, hprun over floor", over_floor, "x", most_ratio)
        inside = (run.handler_us for run in runs["hprun"])
        show(f"{depth} frames, inside the handler", inside, "µs", most_us)


def handler(lab: Lab, rounds: int) -> None:
    """Time in the handler for one sample, misses included"""
    programs = {
        "LAMMPS": (lammps(lab, 3000), 1.5),
        "Python": (["/usr/bin/python3", str(PROGRAMS / "numeric.py"), "4"], 5),
        "clang": (["clang++", "-O2", "-c", str(PROGRAMS / "compile_me.cpp")], 10),
    }
    for name, (command, most_us) in programs.items():
        # Unwind tables that are not in the page cache would add the disk's time.
        lab.profile(command, HANDLER_RATE)
        runs = interleaved(
            rounds, [HANDLER_RATE, DEFAULT_RATE], partial(lab.profile, command)
        )
        for rate, its_runs in runs.items():
            inside = (run.handler_us for run in its_runs)
            show(f"{name}, {rate} a second", inside, "µs", most_us)


def slowdown(lab: Lab, rounds: int) -> None:
    """Slowdown at the default rate"""
    # Many short runs, because the machine's own interruptions drift by the second.
    watch = ["./pause", "32", "0.4"]
    lost = interleaved(
        4 * rounds,
        ["bare", "floor", "hprun"],
        lambda name: 100 * float(lab.run(name, watch).stdout.split()[1]),
    )
    for name in ["floor", "hprun"]:
        extra = (own - bare for own, bare in zip(lost[name], lost["bare"], strict=True))
        show(f"time lost to interruptions, {name}", extra, "%")

    for name, command in [("LAMMPS", lammps(lab, 1500)), ("hpcc", hpcc(lab))]:

        def measure(case: tuple[str, int], command: list[str] = command) -> Run:
            profiler, rate = case
            if profiler == "hprun":
                return lab.profile(command, rate)
            return lab.run(profiler, command, rate)

        cases = [("bare", 0), ("floor", HIGH_RATE)]
        cases += [("hprun", DEFAULT_RATE), ("hprun", HIGH_RATE)]
        measured, derived, least = [], [], []
        runs = interleaved(rounds, cases, measure)
        for bare, floor, usual, high in zip(*runs.values(), strict=True):
            measured.append(100 * (usual.seconds / bare.seconds - 1))
            # The handler is slower at the usual rate, so only the rest is scaled.
            outside = high.seconds - bare.seconds - high.handler_ns / 1e9
            cost = outside * usual.signals / high.signals + usual.handler_ns / 1e9
            derived.append(100 * cost / usual.seconds)
            floor_share = 1 - bare.seconds / floor.seconds
            least.append(100 * floor_share * DEFAULT_RATE / HIGH_RATE)
        show(f"{name}, measured directly", measured, "%")
        show(f"{name}, from the cost of a signal at 10 kHz", derived, "%", 0.5)
        show(f"{name}, the floor, scaled down from 10 kHz", least, "%")


def long_run(lab: Lab, rounds: int) -> None:
    """LAMMPS with no rate named, followed until the rate is at its floor"""
    two_minutes, last = lab.follow(lammps(lab, 10**8), [120, 160])

    def extended(count: Callable[[Run], int], seconds: int) -> float:
        at_floor = last.seconds - two_minutes.seconds
        each_second = (count(last) - count(two_minutes)) / at_floor
        return count(last) + each_second * (seconds - last.seconds)

    def signals(seconds: int) -> float:
        return extended(lambda run: run.signals, seconds)

    early = two_minutes.signals / two_minutes.seconds
    print(f"  signals a CPU-second over two minutes: {early:.0f} (target 120)")
    print(f"  extended to an hour: {signals(3600) / 3600:.0f} (target 30)")
    handler_seconds = extended(lambda run: run.handler_ns, 600) / 1e9
    print(f"  in the handler over ten minutes: {handler_seconds:.3f} s")

    command = lammps(lab, 500)
    runs = interleaved(
        3 * rounds,
        ["bare", "hprun"],
        lambda name: (
            lab.run(name, command)
            if name == "bare"
            else lab.profile(command, HIGH_RATE)
        ),
    )
    outside = [
        (high.seconds - bare.seconds - high.handler_ns / 1e9) / high.signals
        for bare, high in zip(runs["bare"], runs["hprun"], strict=True)
    ]
    show("a signal at 10 kHz, outside the handler", (1e6 * s for s in outside), "µs")
    costs = (each * signals(600) + handler_seconds for each in outside)
    show("slowdown over ten minutes", (1e6 * cost / 600 for cost in costs), "ppm", 1000)


def start(lab: Lab, rounds: int) -> None:
    """Start-up"""

    def milliseconds(names: list[str], command: list[str], count: int) -> None:
        times = interleaved(count, names, lambda n: 1000 * lab.run(n, command).seconds)
        for name in names:
            show(f"{' '.join(command)}, {name}", times[name], "ms")
        if "hprun" in names:
            base, most = ("floor", 1.5) if command == ["ls"] else ("bare", 1.03)
            over = ratios(times["hprun"], times[base])
            show(f"{' '.join(command)}, hprun over {base}", over, "x", most)

    milliseconds(["bare", "floor", "hprun"], ["ls"], 30 * rounds)
    milliseconds(lab.peers(), ["ls"], rounds)
    milliseconds(["bare", "floor", "hprun"], ["lmp", "-h"], 4 * rounds)


def threads(lab: Lab, rounds: int) -> None:
    """Creating and joining a thread"""
    cases = {
        "bare": ("bare", "join"),
        "with the kernel's timer calls alone": ("bare", "join-timed"),
        "hprun": ("hprun", "join"),
    }

    def measure(case: str) -> float:
        profiler, mode = cases[case]
        return int(lab.run(profiler, ["./threads", mode, "20000"]).stdout) / 1000

    times = interleaved(rounds, list(cases), measure)
    for case, values in times.items():
        show(case, values, "µs")
    show("hprun over bare", ratios(times["hprun"], times["bare"]), "x", 2)


def growth(lab: Lab, rounds: int) -> None:
    """Memory, disk, and how cost grows with threads and time, at 1,000 a second"""
    rounds = max(2, rounds // 3)

    def extra_kb(count: int) -> int:
        command = ["./threads", "work", str(count), str(0.05 + count / 50)]
        measured = lab.run("hprun", command, HANDLER_RATE)
        return int(measured.stdout) - int(lab.run("bare", command).stdout)

    kb = interleaved(rounds, [1, 101], extra_kb)
    show("resident, for a process", kb[1], "KB", 2048)
    each = ((many - one) / 100 for one, many in zip(kb[1], kb[101], strict=True))
    show("resident, for each further thread", each, "KB", 128)

    def work(case: tuple[int, float]) -> Run:
        return lab.profile(["./threads", "work", *map(str, case)], HANDLER_RATE)

    cases = [(2, 0.2), (200, 20), (2, 2), (2, 20)]
    for (count, seconds), runs in interleaved(rounds, cases, work).items():
        label = f"{count} threads, {seconds} s of CPU"
        inside = (run.median_thread_us for run in runs)
        show(f"{label}: in the handler", inside, "µs")
        show(f"{label}: profile", (run.profile_bytes / 1024 for run in runs), "KB")

    for steps, runs in interleaved(
        2, [1000, 10_000], lambda steps: lab.profile(lammps(lab, steps))
    ).items():
        sizes = (run.profile_bytes / 1024 for run in runs)
        show(f"LAMMPS, {steps} steps, default rate: profile", sizes, "KB", 256)


PARTS: list[Callable[[Lab, int], None]] = [
    pause,
    handler,
    slowdown,
    long_run,
    start,
    threads,
    growth,
]


def main() -> None:
    names = [part.__name__ for part in PARTS]
    parser = argparse.ArgumentParser("tests/bench/overhead/run", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(names))
    parser.add_argument("--rounds", type=int, default=9, help="at least 2")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"no part is called {unknown.pop()}; choose from {names}")
    if arguments.rounds < 2:
        parser.error("a spread takes at least 2 rounds")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ.update(OMPI_MCA_ess_singleton_isolated="1")

    print("Each figure is a median, with its quartiles.")
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        for part in PARTS:
            if part.__name__ in (arguments.parts or names):
                print(f"\n{part.__doc__}")
                part(lab, arguments.rounds)


if __name__ == "__main__":
    main()
