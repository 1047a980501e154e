"""One call of a high-level function, held to its contract."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

from npulab import ops
from npulab.library.contracts import BY_NAME, EXTENTS
from npulab.library.scratch import Annex, borrow, size, spare_bytes, spoil
from npulab.library.tilings import Tiling
from npulab.library.work import Work
from npulab.machine.trace import Span
from npulab.ops import LocalTensor as Tensor
from npulab.ops.vector.vector_unit import check_types
from npulab.runtime.core import current_core


class _Operand(NamedTuple):
    name: str
    extent: str
    type: str
    is_result: bool


@cache
def _operands(text: str) -> list[_Operand]:
    listed = re.finditer(r"(\w+)(?:\[(\w+)])?:?(\w*)", text)
    return [_Operand(m[1], m[2] or "all", m[3] or "T", "=" in text[m.end() :]) for m in listed]


class Call:
    """Making it checks the call. Its block does the work, on the caller's line and in the annex.

    `tensors` follow the contract's operands, with False for those that play no part. `shape` is
    the number of rows, their pitch and how many of their elements count. `facts` are those of a
    Work, and the `tiling` if the vendor's kernel would read it.
    """

    def __init__(
        self, op: str, tensors: Sequence[Any], shape: Sequence[Any], temp: Any = None, **facts: Any
    ) -> None:
        self.op, self.core, self.contract = op, current_core(), BY_NAME[op]
        listed = zip(_operands(self.contract.operands), tensors, strict=True)
        given = {operand: tensor for operand, tensor in listed if tensor is not False}
        tiling = facts.pop("tiling", None)
        self.rows, self.pitch, self.columns = (size(op, "a length", n) for n in shape)
        facts |= {"rows": self.rows, "pitch": self.pitch, "columns": self.columns}
        work = self.work = Work(**facts, size=self._check_types(given).size_bytes)
        if need := self.contract.unmet(work):
            self.core.refuse(
                f"{op} has {work.rows:,} rows of {work.columns:,} elements, {work.pitch:,} apart"
                f"{f', and k = {work.k:,}' * bool(work.k)}. It needs {need}."
            )
        self._spans = {}
        for each, tensor in given.items():
            grain = tensor.dtype.size_bytes
            self._spans[each] = tensor.span(op, EXTENTS[each.extent](work, grain) * grain, grain)
        self._last, self._temp = tensors[-1], temp
        self._most, least = self.contract.scratch(work) if work.count else (0, 0)
        if temp is not None and least:
            check_types(op, (temp,))
        self._room = spare_bytes() if temp is None or not least else temp.get_length()
        self._need(least, "")
        self._used = min(self._room, max(self._most, least))
        self._check_overlap()
        if tiling is not None and self.contract.tiling:
            self.core.expect(op, "tiling", tiling, self.contract.tiling)
            self._check_tiling(tiling)

    def _check_types(self, given: dict[_Operand, Tensor]) -> ops.DataType:
        check_types(self.op, list(given.values()))
        have = {(each.type, tensor.dtype.name) for each, tensor in given.items()}
        for choice in self.contract.types.split():
            wanted = {"T": choice.split("/")[0], "U": choice.split("/")[-1]}
            if all(kind == "any" or wanted.get(kind, kind) == name for kind, name in have):
                return ops.dtypes.BY_NAME[wanted["T"]]
        listed = ", ".join(f"{tensor.dtype} for {each.name}" for each, tensor in given.items())
        others = [f", and {e.type} for {e.name}" for e in given if e.type in ops.dtypes.BY_NAME]
        second = " and ".join(each.name for each in given if each.type == "U")
        self.core.refuse(
            f"{self.op} is given {listed}, but takes operands of one type out of "
            f"{', '.join(self.contract.types.split())}{''.join(others)}."
            + f" A type after a slash is that of {second}."
            * bool(second)
        )

    def _need(self, size_bytes: int, why: str) -> None:
        if self._room < size_bytes:
            where = "UB that no buffer has claimed" if self._temp is None else "its temp_buffer"
            self.core.fail(
                "capacity",
                f"{self.op} needs {size_bytes:,} B of scratch{why}, but {where} has "
                f"{self._room:,} B. Give it a larger temp_buffer, or use smaller tiles.",
            )

    def _check_overlap(self) -> None:
        spans, in_place = dict(self._spans), self.contract.in_place(self.work)
        if self._temp is not None and self._used:
            scratch = self._temp.span(self.op, self._used)
            spans[_Operand("temp_buffer", "", "", True)] = scratch
        for n, (result, mine) in enumerate(spans.items()):
            for other, theirs in spans.items() if result.is_result else ():
                if other is result or max(mine.start, theirs.start) >= min(mine.stop, theirs.stop):
                    continue
                twins = (f"in_{result.name}",) if n else ("src", "src0", "src1", "grad")
                same = other.name in twins and mine.start == theirs.start
                if not (same and in_place):
                    lenient = same and other.name == self.contract.tolerates
                    return self._report_overlap(result.name, other.name, mine, lenient)

    def _report_overlap(self, name: str, other: str, span: Span, lenient: bool) -> None:
        self.core.report(
            "overlap",
            f"{self.op} has {name} at UB bytes {span.start:,} to {span.stop - 1:,}, where it "
            f"overlaps {other}. The vendor's kernel {'may write' if lenient else 'writes'} to one "
            "while it still needs the other. Keep them apart.",
            severity="warning" if lenient else None,
        )

    def _check_tiling(self, tiling: Tiling) -> None:
        """The fields that the vendor's kernel reads have to agree with the shape, and to fit."""
        step, kind = int(getattr(tiling, tiling.step)), type(tiling).__name__
        values, need = tiling.plan(self.work, step)
        wrong = [] if step else [f"{tiling.step} = 0"]
        for name, wanted in zip(tiling.struct_fields, values, strict=True) if step else ():
            no_tail = name.endswith("tail_pos") and self.rows % step == 0
            is_read = f"({name})" not in tiling.fields and not no_tail
            if is_read and not math.isclose(getattr(tiling, name), wanted, rel_tol=1e-6):
                wrong.append(f"{name} = {float(getattr(tiling, name)):,.7g}, not {wanted:,.7g}")
        if wrong:
            self.core.report(
                "parameter",
                f"{self.op} is given a {kind} with {wrong[0]}. The vendor's kernel runs its loops "
                "by these fields, so its result would be wrong. Let the host's helper fill the "
                "tiling, for this shape and this much scratch.",
            )
        self._need(need, f" for the pieces that its {kind} cuts")

    def at_a_time(self, units: int) -> int:
        """How many of so many units of work go into one piece. More scratch is faster."""
        return max(1, units if self._room >= self._most else units * self._room // self._most)

    def take(self, count: int, dtype: ops.DataType = ops.float32) -> Tensor:
        """A temporary, until the call ends."""
        return self.core.state[Annex].take(count, dtype)

    def __enter__(self) -> Self:
        core = self.core
        self._outer = core.pinned_site, core.in_library
        core.pinned_site, core.in_library = core.site(), True
        core.state[Annex].rewind()
        ops.set_mask_norm()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self._leave_garbage()
                ops.reset_mask()
        finally:
            self.core.pinned_site, self.core.in_library = self._outer

    def _leave_garbage(self) -> None:
        spans = list(self._spans.values())
        if self._used:
            spoil(self.op, borrow(self._used) if self._temp is None else self._temp, 0, self._used)
        if self.contract.destroys(self.work):
            start, kept = spans[-1].start, spans[0].stop * (spans[0].start == spans[-1].start)
            spoil(self.op, self._last, max(kept - start, 0), spans[-1].stop - start)
