"""A core that notes what each instruction was given, and keeps the bytes of chosen ones."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npulab import ops
from npulab.machine.memory import NEVER_WRITTEN, Bytes
from npulab.machine.trace import Record, Span
from npulab.ops.scalars import Scalar
from npulab.runtime import Core, Session, sites

sites.hide(__file__)  # its cores stand between a kernel and the trace
Key = tuple[int, int, int]  # a record, in any repetition: its launch, its core and its index


class Operand(NamedTuple):
    """A span as the kernel saw it."""

    span: Span
    name: str  # of its buffer or its array
    origin: int  # the address of that one's element 0
    size_bytes: int
    dtype: np.dtype[Any]

    @property
    def label(self) -> str:
        return self.name.replace("[", "#").replace("]", "")  # a queue's buffer, not an element

    def place(self, offsets: Any) -> Any:
        """Which elements of its buffer or its array lie at these bytes."""
        return (offsets - self.origin) // self.dtype.itemsize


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
        self.op = ""  # the instruction that is taking its operands in, until it makes a record
        self.operands: list[Any] = []
        self.pending: Callable[[], None] | None = None  # takes the latest record's results

    def settle(self) -> None:
        if self.pending:
            self.pending()
        self.pending = None

    def attach(self, session: Session) -> None:
        watch = self

        class WatchedCore(Core):
            def given(self, op: str, *operands: object) -> None:
                watch.operands = [*watch.operands, *operands] if op == watch.op else [*operands]
                watch.op = op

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
        self.op = ""
        if self.wanted is not None and key not in self.wanted:
            return
        reads = [_operand(span, self.operands[::-1]) for span in record.reads]  # dst comes first
        writes = [_operand(span, self.operands) for span in record.writes]
        if self.wanted is None:
            scalar = self._first(int, float, np.generic, Scalar)
            bursts = self._first(ops.DataCopyExtParams, ops.DataCopyParams)
            padding = self._first(ops.DataCopyPadExtParams, ops.DataCopyPadParams)
            shape = (int(bursts.block_count), int(padding.left_padding)) if padding else (1, 0)
            value = None if scalar is None else float(scalar)
            self.calls[key] = Call(key, record, reads, writes, value, *shape)
            return
        values = Values([_take(core, o) for o in reads], [_take(core, o) for o in writes])
        self.values[key] = values
        self.pending = lambda: values.after.extend(_take(core, each) for each in writes)

    def _first(self, *kinds: type) -> Any:
        return next((each for each in self.operands if isinstance(each, kinds)), None)


def _operand(span: Span, tensors: list[Any]) -> Operand:
    candidates: list[tuple[Any, Any]] = []
    for each in tensors:
        if isinstance(each, ops.LocalTensor) and each.region.memory.space is span.space:
            if each.region.start <= span.start < each.region.stop:
                candidates.append((each, each.region))
        elif isinstance(each, ops.GlobalTensor) and each.argument.memory.space is span.space:
            candidates.append((each, each.argument))
    if not candidates:
        return Operand(span, span.space.name, 0, span.space.size_bytes, np.dtype(np.uint8))
    tensor, home = min(candidates, key=lambda each: abs(each[0].address - span.start))
    return Operand(span, home.name, home.start, home.stop - home.start, tensor.dtype.numpy)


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
