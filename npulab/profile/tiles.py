"""Which tile each instruction works on.

The chip knows no tiles, so they are read from the flow of data: a core's n-th load from a GM
array starts tile n, and other work belongs to the newest tile among the bytes that it reads.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from npulab.machine.trace import SET, TRANSFER, WORK, CoreTrace, Record, S, Space, Span
from npulab.runtime import Run

_NO_TILE = -1
_known: WeakKeyDictionary[CoreTrace, list[int | None]] = WeakKeyDictionary()


def tiles_of(core: CoreTrace) -> list[int | None]:
    """The tile of each of the core's records, counted from 0. None where it touches no tile."""
    if len(_known.get(core, ())) != len(core.records) or not core.records:
        _known[core] = _follow(core)
    return _known[core]


def tile_of(record: Record) -> int | None:
    return tiles_of(record.core)[record.index]


def _follow(core: CoreTrace) -> list[int | None]:
    # For each memory, the tile that each of its bytes holds.
    held = cache(lambda space: np.full(space.size_bytes, _NO_TILE, np.int32))

    def newest(space: Space, start: int, stop: int) -> int:
        return int(held(space)[start:stop].max(initial=_NO_TILE))

    loads: Counter[Space] = Counter()
    in_scalar = _NO_TILE  # set_value reads no memory: it stores what get_value last brought
    tiles: list[int | None] = []
    for record in core.records:
        tile = _NO_TILE
        if record.kind in (WORK, TRANSFER):
            for span in record.reads:
                if span.space.kind != "GM":
                    tile = max(tile, newest(span.space, span.start, span.stop))
                elif record.pipe != S and record.writes and record.writes[0].space.kind != "GM":
                    tile = max(tile, loads[span.space])
                    loads[span.space] += 1
            if record.pipe == S:
                tile = in_scalar = tile if record.reads else in_scalar
            for span in record.writes:
                if span.space.kind != "GM":
                    held(span.space)[span.start : span.stop] = tile
        elif record.buffer and (record.kind == SET or record.op == "deque"):
            buffer = record.buffer
            tile = newest(buffer.space, buffer.start, buffer.start + buffer.size_bytes)
        tiles.append(None if tile == _NO_TILE else tile)
    return tiles


@dataclass(frozen=True)
class Store:
    """The instruction that wrote a byte of GM."""

    record: Record
    core: CoreTrace
    tile: int | None


def find_store(run: Run, array: str | Space, byte_offset: int) -> Store | None:
    """The run's last store to that byte of a GM array, named as the kernel's parameter is."""
    for launch in reversed(run.launches):
        stores = [
            record
            for record in launch.records()
            for span in record.writes
            if span.space.kind == "GM" and _is(span.space, array) and _covers(span, byte_offset)
        ]
        if stores:
            record = max(reversed(stores), key=lambda store: store.end)
            return Store(record, record.core, tile_of(record))
    return None


def _is(space: Space, array: str | Space) -> bool:
    return space.name == array if isinstance(array, str) else space.base == array.base


def _covers(span: Span, byte_offset: int) -> bool:
    return span.start <= byte_offset < span.stop and span.touches(np.array([byte_offset])).item()
