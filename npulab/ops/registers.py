"""The small registers of a core, which one instruction sets and a later one reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from npulab.ops.scalars import Number


class Registers:
    """The counts are None where a timing-only run has skipped the data behind them."""

    pad_value: Number | None = None  # of set_pad_value
    deq_scale: float | None = None  # of set_deq_scale
    kept: int | None = 0  # the elements that the last gather_mask kept
    merged: Sequence[int] | None = (0, 0, 0, 0)  # what the last mrg_sort took from each list
    total: Any = None  # of the last reduce_sum by count, as an array of one
    has_had_a_turn: bool | None = None  # in wait_pre_block. None before its set-up
