# Spack's modules exist only inside Spack.
# mypy: disable-error-code="import-not-found, misc"

from pathlib import Path

from spack.package import (
    Executable,
    Prefix,
    Spec,
    depends_on,
    license,
    variant,
    version,
)
from spack_repo.builtin.build_systems.generic import Package


class Hprun(Package):
    """A sampling call-path profiler for parallel programs on Linux."""

    # The checkout that holds this recipe. In a copy of the recipe, name your own clone.
    git = "file://" + str(Path(__file__).resolve().parents[6])

    license("MIT")

    version("main", branch="main")

    variant("mpi", default=False, description="Let hpprof merge run as an MPI job")

    depends_on("c", type="build")
    depends_on("rust@1.94:", type="build")
    depends_on("mpi", when="+mpi")
    depends_on("llvm+clang", type="build", when="+mpi")

    sanity_check_is_file = ("bin/hprun", "bin/hpprof", "include/hprun.h")

    def install(self, spec: Spec, prefix: Prefix) -> None:
        options = []
        variables = {}
        if spec.satisfies("+mpi"):
            options.append("--features=hprun/mpi")
            variables["MPICC"] = spec["mpi"].mpicc
            variables["LIBCLANG_PATH"] = spec["llvm"].prefix.lib
        Executable("scripts/install")(prefix, *options, extra_env=variables)
