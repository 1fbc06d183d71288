"""Prints the licences of the crates that are linked into the commands and the runtime."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SHIPPED = ["hprun", "hprun-runtime", "hprun-io", "hprun-memory", "hprun-waits"]
NOTICES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def cargo(*arguments: str) -> bytes:
    return subprocess.check_output(["cargo", *arguments, "--locked"])


def linked_crates(target: str) -> set[str]:
    """Each as `NAME vVERSION`."""
    packages = [f"--package={name}" for name in SHIPPED]
    options = ["--edges=normal,no-proc-macro", "--prefix=none", "--no-dedupe"]
    return set(
        cargo("tree", f"--target={target}", *options, *packages).decode().splitlines()
    )


def main(target: str) -> None:
    linked = linked_crates(target)
    metadata = json.loads(
        cargo("metadata", "--format-version=1", f"--filter-platform={target}")
    )
    crates_by_text = defaultdict(list)
    for package in metadata["packages"]:
        crate = f"{package['name']} v{package['version']}"
        if crate not in linked:
            continue
        files = sorted(Path(package["manifest_path"]).parent.iterdir())
        notices = [
            f for f in files if f.name.upper().startswith(NOTICES) and f.is_file()
        ]
        for text in [notice.read_bytes() for notice in notices] or [b""]:
            crates_by_text[text].append(f"{crate} ({package['license']})")
    for text, crates in crates_by_text.items():
        heading = "\n".join(["=" * 72, *crates, "", ""])
        sys.stdout.buffer.write(heading.encode() + text + b"\n")


if __name__ == "__main__":
    main(sys.argv[1])
