"""Checks every field of an HPCToolkit database against version 4.0 of its format document, and
recomputes every propagated value. Prints `METRIC;CONTEXTS VALUE` for each point value of the
summary, and `trace;CONTEXTS NANOSECONDS`."""

import math
import struct
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import yaml

DATABASE = Path(sys.argv[1])


class File:
    def __init__(self, name, format, footer, sections):
        self.data = (DATABASE / name).read_bytes()
        assert self.data[:16] == b"HPCTOOLKIT" + format + b"\4\0"
        assert self.data[-8:] == footer
        self.sections = []
        for index in range(sections):
            size, start = self.read("QQ", 16 + 16 * index)
            assert 16 + 16 * sections <= start <= start + size <= len(self.data) - 8
            self.sections.append(range(start, start + size))

    def read(self, layout, offset, within=None, alignment=8):
        assert offset % alignment == 0
        assert within is None or (
            offset in within and offset + struct.calcsize("<" + layout) <= within.stop
        )
        return struct.unpack_from("<" + layout, self.data, offset)

    def header(self, layout, section):
        return self.read(layout, section.start, section)

    def array(self, layout, offset, count, within=None, alignment=8):
        size = struct.calcsize("<" + layout)
        places = range(offset, offset + count * size, size)
        return {place: self.read(layout, place, within, alignment) for place in places}

    def text(self, offset, within):
        end = self.data.index(0, offset)
        assert offset in within and end in within
        return self.data[offset:end].decode("ascii")

    def block(
        self, value_layout, index_layout, value_count, values, index_count, indices
    ):
        """A sparse value block, as {(outer id, inner id): value}."""
        width = struct.calcsize("<" + value_layout)
        assert 0 <= indices - values - value_count * width < 8
        assert (
            not any(values in section for section in self.sections) or not value_count
        )
        pairs = list(
            self.array(
                value_layout, values, value_count, None, 2 if width == 10 else 4
            ).values()
        )
        starts = list(
            self.array(
                index_layout, indices, index_count, None, 4 if width == 10 else 2
            ).values()
        )
        found = {}
        for (outer, start), (_, end) in pairwise([*starts, (None, value_count)]):
            assert start < end
            found.update(((outer, inner), value) for inner, value in pairs[start:end])
        assert (
            list(found) == sorted(found)
            and len(found) == value_count
            and all(found.values())
        )
        return found


meta = File("meta.db", b"meta", b"_meta.db", 8)
general, id_names, metric_section, tree, strings, *tables = meta.sections
assert all(meta.text(pointer, general) for pointer in meta.header("QQ", general))
kinds = meta.array("Q", *meta.header("QB", id_names), id_names)
kinds = [meta.text(pointer, id_names) for (pointer,) in kinds.values()]

first, count, *sizes, first_scope, scope_count, scope_size = meta.header(
    "QIBBBxQHB", metric_section
)
assert (*sizes, scope_size) == (32, 16, 24, 16)
scopes = meta.array("QBB6x", first_scope, scope_count, metric_section)
scope_names = {
    place: meta.text(scope[0], metric_section) for place, scope in scopes.items()
}
types = {scope_names[place]: kind for place, (_, kind, _) in scopes.items()}
assert types == {"point": 1, "function": 3, "lex_aware": 0, "execution": 2}
assert [bit for _, kind, bit in scopes.values() if kind == 3] == [0]
propagated, summarised = {}, {}
for name, instances, summaries, instance_count, summary_count in meta.array(
    "QQQHH4x", first, count, metric_section
).values():
    name = meta.text(name, metric_section)
    for scope, id in meta.array(
        "QH6x", instances, instance_count, metric_section
    ).values():
        propagated[id] = name, scope_names[scope]
    for scope, formula, combine, id in meta.array(
        "QQBxH4x", summaries, summary_count, metric_section
    ).values():
        assert (meta.text(formula, metric_section), combine) == ("$$", 0)
        summarised[id] = name, scope_names[scope]
assert len(propagated) == len(summarised) == 4 * count
taxonomy = yaml.safe_load((DATABASE / "metrics/default.yaml").read_text())
assert all(
    (row["metric"], row["scope"]) in summarised.values() for row in taxonomy["inputs"]
)
assert len(taxonomy["roots"]) == count


def table(layout, section):
    first, count, size = meta.header("QIH", section)
    assert size == struct.calcsize("<" + layout)
    return meta.array(layout, first, count, section)


modules, files, functions = map(table, ["I4xQ", "I4xQ", "QQQQII"], tables)
assert all(flags == 0 and meta.text(path, strings) for flags, path in modules.values())
for copied, path in files.values():
    assert copied == 0 or (
        copied == 1 and (DATABASE / meta.text(path, strings)).is_file()
    )
for _, module, _, file, _, flags in functions.values():
    assert (
        (module == 0 or module in modules)
        and (file == 0 or file in files)
        and flags == 0
    )

parents, labels, enclosed, loops = {}, {0: ["[gap]"]}, set(), set()


def read_children(size, offset, parent, parent_type):
    assert (size == 0) == (offset == 0)
    end = offset + size
    while offset < end:
        *children, id, flags, relation, type, words, bits = meta.read(
            "QQIBBBBH6x", offset, tree
        )
        flex = meta.read("Q" * words, offset + 32, tree)
        offset += 32 + 8 * words
        assert id not in labels and bits == (relation == 0)
        assert words == (flags & 1) + (flags & 2) + (flags & 4) // 2
        if type == 0:
            assert flags == 1 and relation in (1, 2) and parent_type in (None, 2)
            label = meta.text(functions[flex[0]][0], strings) + " [inlined]" * (
                relation == 2
            )
        else:
            assert (
                relation == 0
                and parent_type in (0, 1)
                and flags in {1: (2, 6), 2: (2,)}[type]
            )
            assert flags == 2 or flex[2] in modules
            copied, path = files[flex[0]]
            label = (
                f"{'loop' if type == 1 else 'line'} {Path(meta.text(path, strings)).name}"
                + " [copied]" * copied
            )
            enclosed.add(id)
            loops.update([id] * (type == 1))
        parents[id], labels[id] = parent, [*labels[parent], label]
        read_children(*children, id, type)
    assert offset == end


first, count, size = meta.header("QHB", tree)
assert (count, size) == (1, 32)
*children, entry, entry_type, name = meta.read("QQIH2xQ", first, tree)
assert entry > 0 and (entry_type, meta.text(name, strings)) == (1, "main thread")
parents[entry], labels[entry] = 0, []
read_children(*children, entry, None)


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    assert all(math.isclose(found[key], expected[key]) for key in found)


def assert_propagated(values):
    expected = defaultdict(float)
    for (context, (metric, scope)), value in values.items():
        if scope != "point":
            continue
        expected[context, (metric, "point")] = value
        in_function, in_loop = True, False
        while context is not None:
            expected[context, (metric, "execution")] += value
            if in_function:
                expected[context, (metric, "function")] += value
                if not (context in loops and in_loop):
                    expected[context, (metric, "lex_aware")] += value
            in_function &= context in enclosed
            in_loop |= context in loops
            context = parents.get(context)
    assert_close(values, expected)


profile = File("profile.db", b"prof", b"_prof.db", 2)
info_section, tuple_section = profile.sections
first, count, size = profile.header("QIB", info_section)
assert size == 48
by_thread, sums, identities = {}, defaultdict(float), set()
for index, (*block, identity, flags) in enumerate(
    profile.array("QQI4xQQI4x", first, count, info_section).values()
):
    raw = profile.block("Hd", "IQ", *block)
    names = summarised if flags else propagated
    values = {(context, names[id]): value for (context, id), value in raw.items()}
    assert_propagated(values)
    assert flags == (index == 0) == (identity == 0)
    if flags:
        summary = values
        continue
    ids = profile.array(
        "BxHIQ",
        identity + 8,
        *profile.read("H", identity, tuple_section),
        tuple_section,
    )
    ids = tuple(ids.values())
    assert [kinds[id[0]] for id in ids] in (
        ["NODE", "RANK", "THREAD"],
        ["NODE", "THREAD"],
    )
    assert ids[0][1] == 1 and all(id[1] == 0 and id[2] == id[3] for id in ids[1:])
    assert ids not in identities
    identities.add(ids)
    by_thread.update(
        ((context, id, index), value) for (context, id), value in raw.items()
    )
    for key, value in values.items():
        sums[key] += value
assert_close(summary, sums)

cct = File("cct.db", b"ctxt", b"__ctx.db", 1)
first, count, size = cct.header("QIB", cct.sections[0])
assert (count, size) == (max(labels) + 1, 32)
by_context = {}
for context, block in enumerate(
    cct.array("QQH6xQ", first, count, cct.sections[0]).values()
):
    by_context.update(
        ((context, *key), value) for key, value in cct.block("Id", "HQ", *block).items()
    )
assert by_context == by_thread

for (context, (metric, scope)), value in summary.items():
    if scope == "point":
        print(
            ";".join([metric, *labels[context]]),
            round(value * (1e9 if metric.endswith("(sec)") else 1)),
        )

if (DATABASE / "trace.db").exists():
    trace = File("trace.db", b"trce", b"trace.db", 1)
    first, count, size, earliest, latest = trace.header("QIB3xQQ", trace.sections[0])
    assert size == 24
    times = []
    for index, start, end in trace.array(
        "I4xQQ", first, count, trace.sections[0]
    ).values():
        assert 1 <= index <= len(identities) and (end - start) % 12 == 0
        assert start not in trace.sections[0]
        line = list(trace.array("QI", start, (end - start) // 12, None, 4).values())
        assert line[-1][1] == 0
        for (time, context), (next_time, next_context) in pairwise(line):
            assert time < next_time and (context or next_context)
            print(";".join(["trace", *labels[context]]), next_time - time)
        times += [line[0][0], line[-1][0]]
    assert (earliest, latest) == (min(times, default=0), max(times, default=0))
