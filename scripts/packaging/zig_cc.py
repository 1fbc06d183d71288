#!/usr/bin/env python3
"""The linker of scripts/package: Zig's, for the C library that ZIG_TARGET names.

Two options are applied to the output here. Zig refuses `-z initfirst`, and for `--strip-debug` it
also drops the symbols, by which hpprof names the calls that the runtime wraps.
"""

import os
import struct
import subprocess
import sys
from pathlib import Path

INIT_FIRST = "-Wl,-z,initfirst"
STRIP_DEBUG = "-Wl,--strip-debug"
PT_DYNAMIC = 2
DT_FLAGS_1 = 0x6FFFFFFB
DF_1_INITFIRST = 0x20


def dynamic_entries(elf: bytearray) -> range:
    """The offset of each entry of a little-endian 64-bit file's dynamic section."""
    first, size, count = struct.unpack_from("<32xQ14xHH", elf)
    for header in range(first, first + size * count, size):
        kind, offset, length = struct.unpack_from("<I4xQ16xQ", elf, header)
        if kind == PT_DYNAMIC:
            return range(offset, offset + length, 16)
    return range(0)


def mark_init_first(library: Path) -> None:
    elf = bytearray(library.read_bytes())
    for entry in dynamic_entries(elf):
        tag, flags = struct.unpack_from("<QQ", elf, entry)
        if tag == DT_FLAGS_1:
            struct.pack_into("<QQ", elf, entry, tag, flags | DF_1_INITFIRST)
            library.write_bytes(elf)
            return
    sys.exit(f"{library} has no DT_FLAGS_1 entry; link it with -z now")


def main(arguments: list[str]) -> int:
    zig = ["cargo-zigbuild", "zig", "cc", "--", "-target", os.environ["ZIG_TARGET"]]
    passed = [option for option in arguments if option not in (INIT_FIRST, STRIP_DEBUG)]
    if status := subprocess.call([*zig, "-Wl,--build-id=sha1", *passed]):
        return status
    output = Path(arguments[arguments.index("-o") + 1])
    if INIT_FIRST in arguments:
        mark_init_first(output)
    if STRIP_DEBUG in arguments:
        return subprocess.call(["strip", "--strip-debug", output])
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
