"""Checks a file against speedscope's schema. Prints `PROFILE;STACK VALUE`, with `[gap]` for time
in which no frame is open."""

import json
import sys
from pathlib import Path

import jsonschema

document, schema = (json.loads(Path(path).read_text()) for path in sys.argv[1:])
jsonschema.validate(document, schema)
frames = [frame["name"] for frame in document["shared"]["frames"]]


def show(profile, stack, value):
    names = [frames[index] for index in stack] or ["[gap]"]
    print(";".join([profile["name"], *names]), value)


for profile in document["profiles"]:
    if profile["type"] == "sampled":
        assert sum(profile["weights"]) == profile["endValue"]
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            show(profile, stack, weight)
        continue
    stack, last = [], profile["startValue"]
    for event in profile["events"]:
        assert last <= event["at"] <= profile["endValue"]
        show(profile, stack, event["at"] - last)
        last = event["at"]
        if event["type"] == "O":
            stack.append(event["frame"])
        else:
            assert stack.pop() == event["frame"]
    assert not stack
