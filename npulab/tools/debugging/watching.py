"""A core that notes what each instruction was given, and keeps the bytes of chosen ones."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npulab import ops
from npulab.machine.memory import NEVER_WRITTEN, Bytes
from npulab.machine.trace import Record, Span
from npulab.runtime import Core, Session

Key = tuple[int, int, int]  # a record, in any repetition: its launch, its core and its index


class Operand(NamedTuple):
    """A span as the kernel saw it."""

    span: Span
    name: str  # of its buffer or its array
    origin: int  # the address of that one's element 0
    dtype: np.dtype[Any]


class Call(NamedTuple):
    key: Key
    record: Record
    reads: list[Operand]
    writes: list[Operand]
    scalar: float | None
    bursts: int  # of a data_copy_pad
    left_padding: int  # in elements


class Snapshot(NamedTuple):
    """An operand's whole extent, element by element."""

    values: NDArray[Any]
    unwritten: NDArray[np.bool_]


@dataclass
class Values:
    reads: list[Snapshot]
    before: list[Snapshot]  # of the operands that it writes
    after: list[Snapshot] = field(default_factory=list)


class Watch:
    """What one repetition of a run has seen."""

    def __init__(self, wanted: Container[Key] | None) -> None:
        """With `wanted` None it notes every call, and otherwise the values of those."""
        self.wanted = wanted
        self.calls: dict[Key, Call] = {}
        self.values: dict[Key, Values] = {}
        self.pending: Callable[[], None] | None = None  # takes the latest record's results

    def settle(self) -> None:
        if self.pending:
            self.pending()
        self.pending = None

    def attach(self, session: Session) -> None:
        watch = self

        class WatchedCore(Core):
            def record(self, *args: Any, **named: Any) -> Record:
                record = super().record(*args, **named)
                if record.reads or record.writes:
                    watch.settle()
                    watch.note(self, (len(session.run.launches), self.number, record.index), record)
                return record

            def set(self, pipe: int, op: str, name: str = "", buffer: Any = None) -> Any:
                if buffer is not None:  # a buffer that is freed forgets what it held
                    watch.settle()
                return super().set(pipe, op, name, buffer)

            def finish(self) -> None:
                watch.settle()
                super().finish()

        session.core_type = WatchedCore

    def note(self, core: Core, key: Key, record: Record) -> None:
        if self.wanted is not None and key not in self.wanted:
            return
        given = dict(_arguments())
        reads, writes = (
            [_operand(span, list(given.values())[::order]) for span in spans]
            for spans, order in ((record.reads, -1), (record.writes, 1))  # dst comes first
        )
        if self.wanted is None:
            numbers = (given.get(name) for name in ("scalar", "src1_scalar", "value"))
            scalar = next((float(each) for each in numbers if _is_number(each)), None)  # type: ignore[arg-type]
            left = int(getattr(given.get("pad_params"), "left_padding", 0))
            bursts = int(getattr(given.get("data_copy_params"), "block_count", 1))
            self.calls[key] = Call(key, record, reads, writes, scalar, bursts, left)
            return
        values = self.values[key] = Values(
            *([_take(core, o) for o in os] for os in (reads, writes))
        )
        self.pending = lambda: values.after.extend(_take(core, each) for each in writes)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.generic) or hasattr(value, "cast")


def _arguments() -> Iterator[tuple[str, Any]]:
    """The variables of the instruction that is running. A record keeps no types, to stay small."""
    frame: Any = sys._getframe(3)
    outermost = frame
    while frame.f_globals.get("__name__", "").startswith("npulab.ops"):
        outermost, frame = frame, frame.f_back
    for name, value in outermost.f_locals.items():
        parts = value if isinstance(value, tuple | list) else [value]
        yield from ((f"{name}{n or ''}", part) for n, part in enumerate(parts))


def _operand(span: Span, variables: list[Any]) -> Operand:
    candidates: list[tuple[Any, str, int]] = []
    for each in variables:
        if isinstance(each, ops.LocalTensor) and each.region.memory.space is span.space:
            if each.region.start <= span.start < each.region.stop:
                candidates.append((each, each.region.buffer.name, each.region.start))
        elif isinstance(each, ops.GlobalTensor) and each.argument.memory.space is span.space:
            candidates.append((each, each.argument.name, each.argument.start))
    if not candidates:
        return Operand(span, span.space.name, 0, np.dtype(np.uint8))
    tensor, name, origin = min(candidates, key=lambda each: abs(each[0].address - span.start))
    return Operand(span, name, origin, tensor.dtype.numpy)


def _take(core: Core, operand: Operand) -> Snapshot:
    span, size = operand.span, operand.dtype.itemsize
    length = -((span.start - span.stop) // size) * size
    in_gm = span.space.kind == "GM"
    memory: Any = core.chip.memories[span.space] if in_gm else core.memories[span.space.kind]
    held = memory.data[span.start : span.start + length]
    data: Bytes = np.zeros(length, np.uint8)
    taint = np.full(length, NEVER_WRITTEN, np.uint8)  # as is all that lies past an array's end
    data[: held.size] = held
    taint[: held.size] = 0 if in_gm else memory.taint[span.start : span.start + held.size]
    return Snapshot(data.view(operand.dtype), np.asarray(taint.reshape(-1, size).any(axis=1)))
