"""Holds findings against what LAMMPS, GROMACS and Quantum ESPRESSO say of themselves.

Each gets an input that is uneven over two ranks. Arguments name the checks to run.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent.parent / "programs"
TWO_RANKS = "mpiexec.openmpi -n 2 hprun -q -o run"
ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "COLUMNS": "80",
}
# Of the time that the application measures.
TOLERANCE = 0.05

SLAB = """
lattice fcc 0.8442
region box block 0 30 0 10 0 10
region slab block 0 21 0 10 0 10
processors 2 1 1
create_box 1 box
create_atoms 1 region slab
mass 1 1.0
velocity all create 0.5 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
run 600
"""

WATER = """
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
"""

DYNAMICS = """
integrator = md
dt = 0.001
nsteps = 600
coulombtype = reaction-field
rcoulomb = 1.0
rvdw = 1.0
"""

SILICON = """
&control
  pseudo_dir = '/usr/share/espresso/pseudo', disk_io = 'none'
/
&system
  ibrav = 2, celldm(1) = 10.2, nat = 2, ntyp = 1, ecutwfc = 60, nbnd = 40, nosym = .true.
/
&electrons
/
ATOMIC_SPECIES
Si 28.086 Si.pz-vbc.UPF
ATOMIC_POSITIONS alat
Si 0.00 0.00 0.00
Si 0.25 0.25 0.25
K_POINTS tpiba
3
0.25 0.25 0.25 1
0.25 0.25 0.75 1
0.25 0.75 0.25 1
"""


def run(command):
    done = subprocess.run(
        command,
        shell=True,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def figure(pattern, text):
    return float(re.search(pattern, text, re.MULTILINE)[1])


def summary():
    return json.loads(run("hpprof report -f json run"))["summary"]


def own_findings(found):
    """Without those that the machine's other work causes."""
    return [it for it in found["findings"] if it["kind"] != "oversubscribed"]


def compare(name, logged_saving, logged_time, laggard):
    found, screen = summary(), run("hpprof report run")
    findings = own_findings(found)
    lag = next((it for it in findings if it["kind"] == "load_imbalance"), None)
    assert lag and lag["text"].startswith(laggard), screen
    # An application's timers run on while it waits for a CPU.
    on_cpu = 1 - found["placement"]["run_queue_percent"] / 100
    saving = lag["saving_seconds"] / on_cpu
    print(
        f"{name}: of {logged_time:.2f} s, its log loses {logged_saving:.2f} s to "
        f"imbalance, and hpprof {saving:.2f} s ({on_cpu:.0%} on a CPU)\n  {lag['text']}"
    )
    assert abs(saving - logged_saving) <= TOLERANCE * logged_time, screen
    assert len(screen.splitlines()) < 30, screen


def lammps():
    Path("in.slab").write_text(SLAB)
    log = run(f"{TWO_RANKS} lmp -in in.slab")
    rows = re.findall(
        r"^(?:Pair|Neigh|Modify) +\| \S+ +\| (\S+) +\| (\S+)", log, re.MULTILINE
    )
    saving = sum(float(most) - float(mean) for mean, most in rows)
    compare("LAMMPS", saving, figure(r"^Loop time of (\S+)", log), "Rank 0 lags")
    started = time.monotonic()
    run("hpprof report run")
    print(f"  The report takes {time.monotonic() - started:.2f} s.")

    balance = "balance 1.0 shift x 20 1.0\nrun"
    Path("in.slab").write_text(SLAB.replace("run", balance))
    run(f"rm -r run; {TWO_RANKS} lmp -in in.slab")
    kinds = [finding["kind"] for finding in own_findings(summary())]
    print(f"  After its balance command, the findings are {kinds}.")
    assert "load_imbalance" not in kinds, run("hpprof report run")


def gromacs(name, mdrun, laggard):
    Path("topol.top").write_text(WATER)
    Path("grompp.mdp").write_text(DYNAMICS)
    run("gmx solvate -cs spc216 -box 3 3 7 -o slab.gro -p topol.top")
    run("gmx editconf -f slab.gro -box 3 3 10 -noc -o conf.gro && gmx grompp")
    run(f"{mdrun} -ntomp 1 -dd 1 1 2 -dlb no -noconfout")
    log = Path("md.log").read_text()
    wall = figure(r"^ +Time: +\S+ +(\S+)", log)
    imbalance = figure(r"Average load imbalance: ([\d.]+)", log) / 100
    # It measures the imbalance of the forces alone, which the pair search shares.
    rows = re.findall(
        r"^ (?:Force|Neighbor search)(?: +\d+){3} +(\S+)", log, re.MULTILINE
    )
    compare(name, imbalance * sum(map(float, rows)), wall, laggard)


def gromacs_mpi():
    gromacs("GROMACS with MPI", f"{TWO_RANKS} gmx_mpi mdrun", "Rank 0 lags")


def gromacs_thread_mpi():
    mdrun = "hprun -q -o run gmx mdrun -ntmpi 2"
    gromacs("GROMACS with thread-MPI", mdrun, "Thread 0 lags")
    waits = r"^ (?:Comm\. coord\.|Wait \+ Comm\. F|Comm\. energies) .* (\S+)$"
    logged = sum(
        map(float, re.findall(waits, Path("md.log").read_text(), re.MULTILINE))
    )
    waiting = summary()["shares"]["other_waiting"]
    print(f"  Its log waits for {logged:.0f}% of the time, and hpprof {waiting:.0f}%.")
    assert abs(waiting - logged) <= 200 * TOLERANCE


def espresso():
    """Rank 0 has two of three k-points and writes the log. Half of one is too much."""
    Path("si.in").write_text(SILICON)
    log = run(f"{TWO_RANKS} pw.x -nk 2 -in si.in")

    def wall(timer):
        return figure(rf"^ +{timer} +:.* ([\d.]+)s WALL", log)

    saving = (wall("c_bands") + wall("wfcinit")) / 4
    compare("Quantum ESPRESSO", saving, wall("PWSCF"), "Rank 0 lags")


def balanced():
    source = PROGRAMS / "diagnosis/ranks.c"
    run(f"mpicc.openmpi -O2 -g -fopenmp -I '{PROGRAMS}' -o ranks '{source}'")
    findings = []
    for _ in range(20):
        run(f"rm -rf run; {TWO_RANKS} ./ranks balanced")
        findings += summary()["findings"]
    kinds = Counter(finding["kind"] for finding in findings)
    print(f"A balanced job: {len(findings)} findings in 20 runs {dict(kinds)}")
    assert not findings, findings[0]


CHECKS = [lammps, gromacs_mpi, gromacs_thread_mpi, espresso, balanced]
by_name = {check.__name__: check for check in CHECKS}
failures = 0
for name in sys.argv[1:] or by_name:
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        try:
            by_name[name]()
        except AssertionError as error:
            failures += 1
            print(f"FAILED: {name}: {error}")
sys.exit(failures > 0)
