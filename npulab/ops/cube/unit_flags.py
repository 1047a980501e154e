"""The unit flags of L0C: a bit for each part, with which mmad and fixpipe hand it to and fro.

With unit_flag 2 or 3, mmad waits for the bits to be down and fixpipe for them to be up. With 3,
the instruction then turns them over.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from npulab.machine.races import Flag
from npulab.machine.trace import FIX, M, Record, Site, Span
from npulab.ops.cube.fractals import FRACTAL_BYTES
from npulab.runtime.core import Core

_PART_BYTES = 1024  # a fractal of L0C. The chip has a bit for each half, but an mmad writes both


class _Full:
    bits = 0
    site: Site | None = None  # of the last mmad that raised any

    def leave(self, core: Core) -> None:
        if self.bits:
            core.report(
                "leftover-state",
                "unit flags that this mmad raised are still up when the kernel ends, and would "
                "hang the next kernel. Store the whole result by fixpipe with unit_flag=3.",
                self.site,
                severity="error",
            )


class _Emptied(dict[tuple[int, int], Flag]):
    """The ranges of L0C that a fixpipe with a unit flag is handing back to the cube."""


def clear_unit_flags(core: Core) -> None:
    core.state.pop(_Full, None)


def await_l0c(core: Core, op: str, unit_flag: Any, span: Span, cycles: float) -> None:
    """Come before an mmad or a fixpipe of `cycles` whose unit_flag is not 0."""
    _turn_over(core, op, unit_flag, span)
    if op != "mmad":
        _overlap(core.wait(FIX, op, core.set(M, op, "M_FIX"), "M_FIX"), cycles, span.size_bytes)
        return
    flags = core.state[_Emptied]
    for key in [key for key in flags if key[0] < span.stop and span.start < key[1]]:
        _overlap(core.wait(M, op, flags.pop(key), "unit flag"), cycles, span.size_bytes)


def hand_back(core: Core, op: str, span: Span) -> None:
    core.state[_Emptied][span.start, span.stop] = core.set(FIX, op, "unit flag")


def _overlap(wait: Record, cycles: float, size_bytes: int) -> None:
    """A unit flag hands L0C over 512 B at a time, so work of `cycles` can trail that before it."""
    flag = wait.after[0]
    earlier = (flag.core.records[index] for index in range(flag.index, -1, -1))
    ahead = next((r for r in earlier if r.pipe == flag.pipe and r.writes), flag)
    lead = min(ahead.cycles, cycles) * max(1 - FRACTAL_BYTES / size_bytes, 0)
    wait.step = replace(wait.step, cycles=lead)


def _turn_over(core: Core, op: str, unit_flag: Any, span: Span) -> None:
    if unit_flag not in (2, 3):
        core.refuse(
            f"{op} has unit_flag = {unit_flag}, but takes 0 (off), 2 (wait for the block and keep "
            "it) or 3 (wait for it and hand it over)."
        )
    full, bits = core.state[_Full], 0
    for start in range(span.start, span.stop, span.pitch_bytes or span.stop):
        stop = start + span.burst_bytes if span.burst_bytes else span.stop
        bits |= (1 << -(-stop // _PART_BYTES)) - (1 << start // _PART_BYTES)
    if op == "mmad" and full.bits & bits:
        core.fail(
            "deadlock",
            "mmad waits for ever on L0C's unit flags, which an mmad with unit_flag=3 has raised "
            "and no fixpipe has taken down. Give 3 only to the last mmad of a sum, 2 to the "
            "others, and 3 to the fixpipe.",
            full.site,
        )
    if op != "mmad" and bits & ~full.bits:
        core.fail(
            "deadlock",
            f"{op} waits for ever on L0C's unit flags, which are down. Give unit_flag=3 to the "
            "last mmad of the sum, and 2 to a fixpipe whose block will be read again.",
        )
    if unit_flag == 3:
        full.bits ^= bits
        full.site = core.site() if op == "mmad" else full.site
