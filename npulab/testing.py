"""A kit for pytest: hold an operator against a NumPy reference, over dtypes and awkward shapes."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample
from numpy.typing import DTypeLike

from npulab.language import in_english
from npulab.machine.device import Device, get_device
from npulab.verify.cases import Case
from npulab.verify.mirrors import OpenSession
from npulab.verify.tolerances import TOLERANCES, Close, Exact, Judge, Ulps
from npulab.verify.trial import run_case

__all__ = ["TOLERANCES", "Close", "Exact", "Mismatch", "Ulps", "assert_matches"]

DEFAULT_ELEMENTS = 5000
SHRINK_EXAMPLES = 200  # draws to meet a known failure again; a repeated one costs no run
Point = tuple[int, ...]  # for each named size, an index into its choices


class Mismatch(AssertionError):
    """The smallest failing case that was found. `operator(*error.inputs)` runs it again."""

    def __init__(self, why: str, sizes: dict[str, int], inputs: list[Any]) -> None:
        self.sizes = {name: size for name, size in sizes.items() if not name.isdecimal()}
        self.inputs = inputs
        case = [*(f"{name} = {size:,}" for name, size in self.sizes.items()), str(inputs[0].dtype)]
        super().__init__(f"With {', '.join(case)}: {why}")

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def assert_matches(
    operator: Callable[..., Any],
    reference: Callable[..., Any],
    shapes: Sequence[str] = ("n",),
    *,
    sizes: Mapping[str, Sequence[int]] | None = None,
    dtypes: Sequence[DTypeLike] = (np.float16, np.float32),
    values: tuple[float, float] = (-4, 4),
    judge: Judge | None = None,
    forbid: Collection[str] = (),
    device: str | Device = "910B1",
    examples: int = 30,
) -> None:
    """Raises `Mismatch` unless `operator(*arrays)` is safe and near `reference(*arrays)`.

    `shapes` names the axes of each input: `("rows cols", "cols")`. `sizes` gives an axis its
    choices, such as `range(8, 4097, 8)`. The reference gets the same values in float64 or int64.
    """
    __tracebackhide__ = True  # pytest shows the caller's line, and the message
    axes = [shape.split() for shape in ([shapes] if isinstance(shapes, str) else shapes)]
    choices = _choices(axes, sizes or {})
    if not dtypes or examples < 1:
        raise ValueError("assert_matches needs at least one dtype and one example")
    chip = get_device(device)

    def mismatch(dtype: DTypeLike, point: Point) -> Mismatch | None:
        chosen = {name: choices[name][place] for name, place in zip(choices, point, strict=True)}
        rng = np.random.default_rng(0)
        inputs = [rng.uniform(*values, [chosen[a] for a in shape]).astype(dtype) for shape in axes]
        wide = np.int64 if np.dtype(dtype).kind in "iu" else np.float64
        expected = reference(*(array.astype(wide) for array in inputs))
        with in_english():
            case = Case("", inputs, expected, judge=judge)
            _kind, why = run_case(operator, case, OpenSession(chip), forbid).failure
        return Mismatch(why, chosen, inputs) if why else None

    for dtype in dtypes:
        smallest = _smallest_failure(partial(mismatch, dtype), list(choices.values()), examples)
        if smallest is not None and (error := mismatch(dtype, smallest)):
            raise error


def _choices(axes: list[list[str]], sizes: Mapping[str, Sequence[int]]) -> dict[str, Sequence[int]]:
    """Each axis's sizes, in rising order."""
    names = dict.fromkeys(name for shape in axes for name in shape)
    if not names:
        raise ValueError('shapes must name the axes of each input, as in ("rows cols", "cols")')
    if unknown := sorted(set(sizes) - set(names)):
        raise ValueError(f"sizes has {unknown[0]!r}, and shapes names only {', '.join(names)}")
    # By default an input has some thousands of elements at most, whatever its rank.
    default = range(1, 1 + round(DEFAULT_ELEMENTS ** (1 / max(map(len, axes)))))
    choices: dict[str, Sequence[int]] = {}
    for name in names:
        given = [int(name)] if name.isdecimal() else sizes.get(name, default)
        if not isinstance(given, range | list) or not given:
            raise ValueError(f"the sizes of {name} must be a range or a list, not {given!r}")
        choices[name] = given if isinstance(given, range) and given.step > 0 else sorted(given)
    return choices


def _awkward(choices: Sequence[int]) -> list[int]:
    """The indices of the ends, and of the sizes around each power of two: blocks and tiles."""
    powers = (bisect_left(choices, 2**power) for power in range(choices[-1].bit_length()))
    near = {place + step for place in powers for step in (-1, 0, 1)} | {0, len(choices) - 1}
    return sorted(place for place in near if 0 <= place < len(choices))


def _smallest_failure(
    mismatch: Callable[[Point], object], choices: list[Sequence[int]], examples: int
) -> Point | None:
    verdicts: dict[Point, bool] = {}

    def fails(point: Point) -> bool:
        if point not in verdicts:
            verdicts[point] = mismatch(point) is not None
        return verdicts[point]

    def search(axes: list[st.SearchStrategy[int]], count: int, *phases: Phase) -> Point | None:
        """The smallest failure so far, after these phases."""
        options = settings(
            max_examples=count,
            phases=phases,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        with suppress(NoSuchExample):
            find(st.tuples(*axes), fails, settings=options)
        return min(filter(verdicts.get, verdicts), key=volume, default=None)

    def volume(point: Point) -> int:
        return math.prod(sizes[place] for sizes, place in zip(choices, point, strict=True))

    fails(tuple(len(sizes) - 1 for sizes in choices))  # the largest, for what does not fit
    anywhere = [st.sampled_from(_awkward(c)) | st.integers(0, len(c) - 1) for c in choices]
    found = search(anywhere, examples, Phase.generate)
    if found is None:
        return None
    # Failures often lie in islands that a shrinker steps over, so try the awkward sizes first.
    for axis, sizes in enumerate(choices):
        lower = ((*found[:axis], place, *found[axis + 1 :]) for place in _awkward(sizes))
        found = next((point for point in lower if point < found and fails(point)), found)
    # Half of these draws are the known failure's own size, so the shrinker is sure of a start.
    below = [st.integers(0, 2 * place).map(partial(min, place)) for place in found]
    return search(below, SHRINK_EXAMPLES, Phase.generate, Phase.shrink)
