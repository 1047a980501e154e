"""The small registers of a core, which one instruction sets and a later one reads."""

from __future__ import annotations

from collections.abc import Sequence

from npulab.ops.scalars import Number


class Registers:
    """The counts are None where a timing-only run has skipped the data behind them."""

    pad_value: Number | None = None  # of set_pad_value
    deq_scale: float | None = None  # of set_deq_scale
    kept: int | None = 0  # the elements that the last gather_mask kept
    merged: Sequence[int] | None = (0, 0, 0, 0)  # what the last mrg_sort took from each list
    has_had_a_turn = False  # in wait_pre_block
