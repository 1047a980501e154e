"""What a report tells about one wrong element: its inputs, and the lines that made it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab import views
from npulab.course.language import _
from npulab.machine.run import Run
from npulab.machine.trace import Record, Site

SHOWN_VALUES = 6


def element(name: str, index: tuple[int | slice, ...]) -> str:
    places = ", ".join(":" if isinstance(place, slice) else str(place) for place in index)
    return f"`{name}[{places}]`" if index else f"`{name}`"


def number(value: Any) -> str:
    return f"{float(value):.8g}"


def _values(values: NDArray[Any]) -> str:
    if values.ndim == 0:
        return number(values)
    shown = [f"{float(value):.4g}" for value in values.flat[:SHOWN_VALUES]]
    return f"[{', '.join(shown + ['…'] * (values.size > SHOWN_VALUES))}]"


def inputs(
    given: dict[str, Any], depends: str, shape: tuple[int, ...], index: tuple[int, ...]
) -> str:
    """The inputs behind one element of an output. `depends` is as in `Exercise`."""
    arrays = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    picks: list[tuple[int | slice, ...]]
    if depends:
        operands, result = depends.split("->")
        known = dict(zip(result, index, strict=False))
        picks = [tuple(known.get(a, slice(None)) for a in axes) for axes in operands.split(",")]
    else:
        picks = [index if array.shape == shape else () for array in arrays.values()]
    parts = [
        f"{element(name, pick)} = {_values(np.asarray(array[pick]))}"
        for (name, array), pick in zip(arrays.items(), picks, strict=False)
    ]
    parts += [f"`{name}` = {value:g}" for name, value in given.items() if isinstance(value, float)]
    return _("Its inputs: {inputs}.").format(inputs=", ".join(parts)) if parts else ""


def quoted(site: Site) -> Iterator[str]:
    """A line of code and the calls that led to it, as a finding quotes them."""
    if site.text:
        yield f"{site.line:>6} | {site.text}"
    for call in site.callers:
        words = _("called from {place}: {code}").format(place=call.place, code=call.text)
        yield f"{'':>6} | {words}"


def _producer(store: Record, address: int) -> Record | None:
    """The last instruction before a store that wrote what it sends to a GM address."""
    if not store.reads:
        return None
    source, target = store.reads[0], store.writes[0]
    sent = source.offsets()
    if source.space.kind == "UB" and sent.size == target.size_bytes:  # else it is rearranged
        sent = sent[target.offsets() == address - target.space.base]
    for record in reversed(store.core.records[: store.index]):
        for span in record.writes:
            if span.space is source.space:
                inside = sent[(span.start <= sent) & (sent < span.stop)]
                if span.touches(inside).any():
                    return record
    return None


def origin(run: Run, address: int) -> list[str]:
    """Lines on the core, the tile and the code that last stored the byte at a GM address."""
    stores = (
        views.find_store(Run(run.device, [launch]), space, address - space.base)
        for launch in reversed(run.launches)
        for space in launch.arrays
        if 0 <= address - space.base < space.size_bytes
    )
    store = next(filter(None, stores), None)
    if store is None:
        return []
    site = store.record.site
    template = (
        _("It comes from {core}, and is stored at {place}:")
        if store.tile is None
        else _("It comes from tile {tile} of {core}, and is stored at {place}:")
    )
    lines = [template.format(tile=store.tile, core=store.core.name, place=site.place)]
    lines += quoted(site)
    if made := _producer(store.record, address):
        last = _("Before that, {op} wrote it at {place}:")
        lines += [last.format(op=made.op, place=made.site.place), *quoted(made.site)]
    return lines
