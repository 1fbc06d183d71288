"""Runs a command bare or under one profiler, and reads what the run cost."""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = Path(__file__).resolve().parents[3]
BINARIES = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")) / "release"
DEFAULT_RATE = 200


@dataclass
class Run:
    stdout: str
    seconds: float
    # These are known only for hprun.
    samples: int = 0
    signals: int = 0
    handler_ns: int = 0
    profile_bytes: int = 0
    # A thread that is preempted in the handler would swamp a mean over many.
    median_thread_us: float = 0

    @property
    def handler_us(self) -> float:
        """For each sample, with the time of the signals that took none."""
        return self.handler_ns / self.samples / 1000


class Lab:
    """A scratch folder with the benchmark's programs built in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.output = folder / "output"
        for name, flags in [
            ("floor", ["-shared", "-fPIC"]),
            ("pause", []),
            ("threads", ["-pthread"]),
        ]:
            source = str(HERE / f"{name}.c")
            compiler = ["gcc", "-O2", *flags, source, "-o", name]
            subprocess.run(compiler, cwd=folder, check=True)

    def peers(self) -> list[str]:
        found = {
            "gperftools": any(Path("/usr/lib").glob("*/libprofiler.so.0")),
            "perf": shutil.which("perf") is not None,
            "hpcrun": shutil.which("hpcrun") is not None,
        }
        return [name for name, is_there in found.items() if is_there]

    def prefix(self, profiler: str, rate: int) -> list[str]:
        output, event = str(self.output), f"CPUTIME@f{rate}"
        return {
            "bare": [],
            "floor": ["env", f"LD_PRELOAD={self.folder}/floor", f"FLOOR_RATE={rate}"],
            "hprun": [str(BINARIES / "hprun"), "-e", event, "-o", output],
            "gperftools": [
                "env",
                "LD_PRELOAD=libprofiler.so.0",
                f"CPUPROFILE={output}",
                f"CPUPROFILE_FREQUENCY={rate}",
            ],
            "perf": [
                *["perf", "record", "-e", "task-clock:u", "-F", str(rate)],
                *["--call-graph", "dwarf", "--no-buildid-cache", "-o", output, "--"],
            ],
            # Its own CPUTIME cannot go faster than the kernel's tick.
            "hpcrun": ["hpcrun", "-e", f"perf::TASK-CLOCK@f{rate}", "-o", output],
        }[profiler]

    def clear(self) -> None:
        if self.output.is_dir():
            shutil.rmtree(self.output)
        self.output.unlink(missing_ok=True)

    def run(
        self, profiler: str, command: Sequence[str], rate: int = DEFAULT_RATE
    ) -> Run:
        self.clear()
        words = [*self.prefix(profiler, rate), *command]
        start = time.perf_counter()
        done = subprocess.run(
            words, cwd=self.folder, capture_output=True, text=True, check=False
        )
        run = Run(done.stdout, time.perf_counter() - start)
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr}")
        return run

    def profile(self, command: Sequence[str], rate: int = DEFAULT_RATE) -> Run:
        """Runs it under hprun, and adds what the profile says of its own cost."""
        return self.with_costs(self.run("hprun", command, rate))

    def follow(self, command: Sequence[str], cpu_seconds: Sequence[int]) -> list[Run]:
        """The costs so far at each of these times, in one run with no rate named."""
        self.clear()
        words = [str(BINARIES / "hprun"), "-q", "-o", str(self.output), *command]
        with subprocess.Popen(words, cwd=self.folder, stdout=subprocess.DEVNULL) as job:
            process_cpu_clock = ~job.pid << 3 | 2
            runs = []
            for seconds in cpu_seconds:
                while (used := time.clock_gettime(process_cpu_clock)) < seconds:
                    if job.poll() is not None:
                        raise SystemExit(f"{' '.join(words)} ended too soon")
                    time.sleep(0.1)
                runs.append(self.with_costs(Run("", used)))
            job.kill()
        return runs

    def with_costs(self, run: Run) -> Run:
        info = [str(BINARIES / "hpprof"), "info", "--json", str(self.output)]
        costs = []
        for process in json.loads(subprocess.check_output(info))["processes"]:
            for thread in process["threads"]:
                run.samples += thread["samples"]
                run.signals += thread["signals"]
                run.handler_ns += thread["handler_ns"]
                if thread["samples"]:
                    costs.append(thread["handler_ns"] / thread["samples"] / 1000)
        run.median_thread_us = statistics.median(costs)
        sizes = [file.stat().st_size for file in self.output.glob("*.hprun")]
        run.profile_bytes = max(sizes)
        return run
