"""Reads a processed profile by the Firefox Profiler's rules for version 55. Prints
`PROCESS;THREAD;STACK VALUE`, and `[gap]` for the time after a sample with no stack."""

import json
import sys
from pathlib import Path

profile = json.loads(Path(sys.argv[1]).read_text())
assert profile["meta"]["preprocessedProfileVersion"] == 55
assert profile["meta"]["symbolicated"]
threads = profile["threads"]
assert len({thread["tid"] for thread in threads}) == len(threads)

for thread in threads:
    tables = ["samples", "stackTable", "frameTable", "funcTable"]
    samples, stacks, frames, functions = tables = [thread[name] for name in tables]
    for table in tables:
        columns = [column for column in table.values() if isinstance(column, list)]
        assert all(len(column) == table["length"] for column in columns)
    assert all(
        0 <= index < len(profile["meta"]["categories"]) for index in frames["category"]
    )
    assert all(delta >= 0 for delta in samples["timeDeltas"])
    scale = {"tracing-ms": 10**6, "samples": 1}[samples["weightType"]]
    owner = f"{thread['processName']};{thread['name']}"
    lengths = samples["timeDeltas"][1:] + [0]
    for stack, weight, length in zip(
        samples["stack"], samples["weight"], lengths, strict=True
    ):
        if stack is None:
            assert weight == 0
            print(f"{owner};[gap]", round(length * 1e6))
            continue
        names = []
        while stack is not None:
            function = frames["func"][stacks["frame"][stack]]
            names.append(thread["stringArray"][functions["name"][function]])
            prefix = stacks["prefix"][stack]
            assert prefix is None or prefix < stack
            stack = prefix
        print(";".join([owner, *reversed(names)]), weight * scale)
