"""The job that a high-level function is given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class Work:
    """What a call, or a question of the host's, says about the job. Elementwise work is one row."""

    rows = pitch = columns = 1  # rows lie `pitch` elements apart, and `columns` of those count
    size = stat_size = 4  # bytes of an element, and of one of softmax's statistics
    k = axis = pattern = mask_pitch = mask_size = total = 0
    reuse = basic_block = is_front = is_scalar = is_whole = is_small = is_init_index = False
    is_largest = is_last_axis = is_needed = True
    source: Sequence[int] = (1,)  # the shape that `broadcast` starts from

    def __init__(self, **facts: Any) -> None:
        if unknown := [name for name in facts if not hasattr(Work, name)]:
            raise TypeError(f"there is no argument {unknown[0]!r}")
        vars(self).update(facts)

    @property
    def count(self) -> int:
        return self.rows * self.pitch

    @property
    def spares_a_slot(self) -> bool:
        """Only a source of float32 can stand in for a part of the scratch."""
        return bool(self.reuse) and self.size == 4
