"""Reads a trace with Perfetto's own schema. Prints `PROCESS;THREAD;STACK NANOSECONDS` for each
piece of a timeline in order, with `[gap]` between slices, and each counter's last value."""

import sys
from collections import defaultdict
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "a field is not in the schema"

names, sources, processes, tracks, counts, last, tids = {}, {}, {}, {}, {}, {}, set()
stacks = defaultdict(list)
for packet in trace.packet:
    assert packet.trusted_packet_sequence_id == 1
    names.update((name.iid, name.name) for name in packet.interned_data.event_names)
    sources.update((at.iid, at) for at in packet.interned_data.source_locations)
    track = packet.track_descriptor
    if track.HasField("process"):
        assert track.process.pid not in processes
        processes[track.process.pid] = tracks[track.uuid] = track.process.process_name
    elif track.HasField("thread"):
        assert track.thread.tid not in tids
        tids.add(track.thread.tid)
        tracks[track.uuid] = f"{processes[track.thread.pid]};{track.thread.thread_name}"
    elif track.HasField("counter"):
        tracks[track.uuid] = f"{tracks[track.parent_uuid]};{track.name};[counter]"
    elif track.HasField("name"):
        tracks[track.uuid] = f"{tracks[track.parent_uuid]};{track.name}"
    if not packet.HasField("track_event"):
        continue
    event, uuid = packet.track_event, packet.track_event.track_uuid
    elapsed = packet.timestamp - last.get(uuid, packet.timestamp)
    assert elapsed >= 0
    last[uuid] = packet.timestamp
    if event.type == TrackEvent.TYPE_COUNTER:
        counts[uuid] = event.counter_value
        continue
    if elapsed:
        print(";".join([tracks[uuid], *(stacks[uuid] or ["[gap]"])]), elapsed)
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        assert (
            not event.source_location_iid
            or sources[event.source_location_iid].file_name
        )
        stacks[uuid].append(names[event.name_iid])
    else:
        assert event.type == TrackEvent.TYPE_SLICE_END
        stacks[uuid].pop()

assert not any(stacks.values()), "a slice never ends"
for uuid, count in counts.items():
    print(tracks[uuid], count)
for name in processes.values():
    print(f"{name};[process] 0")
