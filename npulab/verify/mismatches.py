"""What a report tells about one wrong element: its inputs, and the lines that made it."""

from __future__ import annotations

import functools
import inspect
import os
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab import views
from npulab.language import _
from npulab.machine.trace import Record, Site
from npulab.runtime import Run, Session, messages
from npulab.verify.tolerances import Judge

SHOWN_VALUES = 6
# Each ends in a separator, or a learner's folder npulab-course would count as part of npulab.
_FOLDERS = (f"{Path(__file__).parents[1]}{os.sep}", f"{Path(np.__file__).parent}{os.sep}")
_LIBRARIES = (*_FOLDERS, functools.__file__)  # a cached property passes through the last


def parameter_names(answer: Callable[..., Any], count: int) -> list[str]:
    parameters = inspect.signature(answer).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (names + [f"argument {place + 1}" for place in range(len(names), count)])[:count]


def own_site(frames: traceback.StackSummary) -> Site | None:
    """The learner's innermost line in a traceback, with the calls that led there."""
    own = [
        Site(frame.filename, frame.lineno or 0, frame.name, frame.line)
        for frame in reversed(frames)
        if frame.line and not frame.filename.startswith(_LIBRARIES)
    ]
    callers = tuple(dict.fromkeys(own[1:]))  # a recursion shows once
    return own[0]._replace(callers=callers) if own else None


def first(flags: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flags.argmax(), flags.shape)))


def element(name: str, index: tuple[int | slice, ...]) -> str:
    places = ", ".join(":" if isinstance(place, slice) else str(place) for place in index)
    return f"`{name}[{places}]`" if index else f"`{name}`"


def _number(value: Any) -> str:
    return f"{float(value):.8g}"


def _values(values: NDArray[Any]) -> str:
    if values.ndim == 0:
        return _number(values)
    shown = [f"{float(value):.4g}" for value in values.flat[:SHOWN_VALUES]]
    return f"[{', '.join(shown + ['…'] * (values.size > SHOWN_VALUES))}]"


def _inputs(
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
    yield from messages.numbered(site)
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


def _origin(run: Run, address: int) -> list[str]:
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
        lines += [last.format(op=made.label, place=made.site.place), *quoted(made.site)]
    return lines


def wrong_value(
    session: Session,
    name: str,
    got: NDArray[Any],
    expected: NDArray[Any],
    bad: NDArray[np.bool_],
    judge: Judge,
    given: dict[str, Any],
    depends: str = "",
) -> str:
    """The first bad element of an output in the session's GM, and where it comes from."""
    index = first(bad)
    headline = _(
        "{element} is {got}, and must be {expected} ({judge}). Wrong: {bad:,} of {all:,} values."
    ).format(
        element=element(name, index),
        got=_number(got[index]),
        expected=_number(expected[index]),
        judge=judge,
        bad=int(bad.sum()),
        all=bad.size,
    )
    offset = sum(place * stride for place, stride in zip(index, got.strides, strict=True))
    origin = _origin(session.run, session.address_of(got) + offset)
    return "\n".join(filter(None, [headline, _inputs(given, depends, got.shape, index), *origin]))
