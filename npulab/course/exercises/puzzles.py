"""What the four sets of puzzles share. A puzzle is a line of NumPy, on a few small inputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from npulab.course import Case, Exercise, rules
from npulab.machine.device import Device
from npulab.verify.cases import Rule

Shapes = Sequence[tuple[int, ...]]  # one for each input


def counting(shapes: Shapes) -> list[NDArray[Any]]:
    """1, 2, 3 and so on, so that in the picture each value tells where it came from."""
    sizes = [int(np.prod(shape)) for shape in shapes]
    parts = np.split(np.arange(1.0, 1 + sum(sizes)), np.cumsum(sizes)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def puzzle(
    spec: Callable[..., Any],
    *shapes: Shapes,
    shown: Callable[[Shapes], Sequence[Any]] = counting,
    drawn: tuple[float, float] = (-50, 50),
    dtype: DTypeLike = np.float32,
    result: DTypeLike = np.float32,
    ub_bytes: int | None = None,
    limits: Sequence[Rule] = (),
    **fields: Any,
) -> Exercise:
    """The first shapes are tried with the `shown` values, and then all with values in `drawn`."""
    device = replace(Device(), name="toy", ub_bytes=ub_bytes) if ub_bytes else Device()

    def case(values: str, inputs: Sequence[Any], pictured: bool = False) -> Case:
        args = [each.astype(dtype) for each in inputs]
        size = " × ".join(map(str, args[0].shape))
        expected = spec(*(each.astype(np.float64) for each in args))
        return Case(f"{size} {values}", args, expected, dtype=result, device=device, timed=pictured)

    def cases(rng: np.random.Generator) -> Iterator[Case]:
        yield case("values in order", shown(shapes[0]), pictured=True)
        for each in shapes:
            yield case("random values", [rng.uniform(*drawn, shape) for shape in each])

    always = [rules.max_launches(1), rules.avoids("set_value")]
    forbid = ["tail-overrun", "leftover-state", "overflow"]
    return Exercise(cases=cases, rules=[*always, *limits], forbid=forbid, **fields)
