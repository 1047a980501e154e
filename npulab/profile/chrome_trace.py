"""A run's timeline as a Chrome trace: a process for each core and a thread for each pipe."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from npulab.machine import timeline
from npulab.machine.trace import PIPES, WAIT, CoreKind, CoreTrace, Launch, Record
from npulab.profile.metrics import PIPE_NAMES
from npulab.profile.selection import launches_of
from npulab.profile.tiles import tile_of
from npulab.profile.usage import blocks_by_core
from npulab.runtime import Run

Event = dict[str, Any]

# The order of the lanes in msprof's own trace.
_THREADS = ("S", "MTE1", "M", "FIX", "MTE2", "V", "MTE3")


def write_chrome_trace(run: Run, path: str | os.PathLike[str]) -> Path:
    """Write the timeline of every core as JSON that Perfetto and chrome://tracing open."""
    launches = launches_of(run)  # which refuses what is no Run before an old file is overwritten
    with Path(path).open("w", encoding="utf-8") as file:
        file.write('{"displayTimeUnit": "ns", "profilingType": "op", "traceEvents": [\n')
        for place, event in enumerate(_events(launches)):
            file.write((",\n" if place else "") + json.dumps(event))
        file.write("\n]}\n")
    return Path(path)


def _events(launches: list[Launch]) -> Iterator[Event]:
    pids: dict[tuple[CoreKind, int], int] = {}
    arrows, start_us = count(), 0.0
    for launch in launches:
        span = {"ts": start_us, "dur": launch.time_us}
        yield {"ph": "X", "name": launch.name, "pid": 0, "tid": 0, **span}
        pid_of: dict[CoreTrace, int] = {}
        for key, blocks in blocks_by_core(launch).items():
            pid_of |= dict.fromkeys(blocks, pids.setdefault(key, len(pids) + 1))
        yield from _launch_events(pid_of, start_us, launch.device.clock_mhz, arrows)
        start_us += launch.time_us
    yield {"ph": "M", "name": "process_name", "pid": 0, "args": {"name": "launches"}}
    for (kind, number), pid in pids.items():
        yield from _heading("process", f"{kind} core {number}", pid, pid=pid)
        for tid, pipe in enumerate(_THREADS):
            yield from _heading("thread", PIPE_NAMES[pipe].lane, tid, pid=pid, tid=tid)


def _heading(what: str, name: str, rank: int, **ids: int) -> Iterator[Event]:
    yield {"ph": "M", "name": f"{what}_name", **ids, "args": {"name": name}}
    yield {"ph": "M", "name": f"{what}_sort_index", **ids, "args": {"sort_index": rank}}


def _launch_events(
    pid_of: dict[CoreTrace, int], start_us: float, clock_mhz: float, arrows: Iterator[int]
) -> Iterator[Event]:
    def at(core: CoreTrace, pipe: str, cycle: float) -> Event:
        # Viewers count whole nanoseconds, and drop slices that overlap after rounding.
        time_us = round(start_us + cycle / clock_mhz, 3)
        return {"pid": pid_of[core], "tid": _THREADS.index(pipe), "ts": time_us}

    def piece(verb: str, pipe: str, start: float, end: float, record: Record) -> Event:
        place, site, tile = at(record.core, pipe, start), record.site, tile_of(record)
        args: Event = {"code": f"{Path(site.file).name}:{site.line}", "detail": site.text.strip()}
        args |= {} if tile is None else {"tile": tile}
        duration = round(at(record.core, pipe, end)["ts"] - place["ts"], 3)
        return {"ph": "X", "name": verb + record.op, **place, "dur": duration, "args": args}

    for block in pid_of:
        for pipe, intervals in timeline.busy(block).items():
            yield from (piece("issue " * (pipe == "S"), pipe, *each) for each in intervals)
        for stall in timeline.stalls(block):
            if stall.record is None or stall.reason == "issue":
                continue
            wait = piece("wait: ", stall.pipe, stall.start, stall.end, stall.record)
            yield {**wait, "cname": "grey", "args": wait["args"] | {"why": stall.text}}
            if stall.record.kind == WAIT and stall.cause:
                source = PIPES[stall.cause.pipe]
                category = f"{PIPE_NAMES[source].lane}To{PIPE_NAMES[stall.pipe].lane}"
                flow = {"name": "flow", "id": next(arrows), "cat": category}
                # An arrow's ends attach to the slices around them, so each is put just inside one.
                inside = clock_mhz / 1000
                yield {"ph": "s", **flow, **at(stall.cause.core, source, stall.cause.end - inside)}
                yield {"ph": "f", "bp": "e", **flow, **at(block, stall.pipe, stall.end - inside)}
