"""One call of an operator, with what it must give."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from npulab.machine.device import Device
from npulab.runtime import Run
from npulab.verify.tolerances import Judge

# A rule returns None if the run keeps it, or else one sentence that says what is wrong.
Rule = Callable[[Run], str | None]


@dataclass(frozen=True)
class Output:
    """An argument that the answer's kernels must fill. It holds garbage, unless `zeroed`."""

    shape: int | tuple[int, ...]
    dtype: DTypeLike
    zeroed: bool = False

    def new(self, device: Device) -> NDArray[Any]:
        array = np.zeros(self.shape, self.dtype)
        array.reshape(-1).view(np.uint8).fill(0 if self.zeroed else device.garbage_byte)
        return array


@dataclass(frozen=True)
class Case:
    """One call of the answer: `answer(*args, **kwargs)`.

    Arrays among the arguments are inputs, and reach the answer without their values. The result
    is the `Output` arguments, or what the answer returns if there are none. `expected` is its
    float64 oracle, or a tuple of them. It may also be an exception class that the answer must
    raise, or a function that takes the result and returns a complaint or None.
    """

    name: str  # shown in the report, so it must not depend on the seed: "n = 1999"
    args: Sequence[Any]
    expected: Any
    kwargs: dict[str, Any] = field(default_factory=dict)
    dtype: Any = None  # of a returned array, or a tuple; by default that of the first input
    device: str | Device = "910B1"
    judge: Judge | tuple[Judge, ...] | None = None  # in place of the exercise's; one an output
    rules: Sequence[Rule] = ()  # beside the exercise's
    timed: bool = False  # counts towards the budget; if no case says so, all do
