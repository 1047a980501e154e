"""How near its float64 oracle a result must be."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from npulab.language import _
from npulab.profile.ulps import ulp

Mask = NDArray[np.bool_]


class Judge(Protocol):
    """`str(judge)` words the tolerance, to follow "must be"."""

    def wrong(self, got: NDArray[Any], expected: NDArray[Any]) -> Mask:
        """Where `got`, in the dtype that the kernel stored, is too far from the oracle."""


@np.errstate(all="ignore")
def _differs(got: NDArray[Any], expected: NDArray[Any]) -> Mask:
    """Where `got` is not the oracle rounded to its dtype. NaN equals NaN, and -0 equals 0."""
    if got.dtype.kind in "iub":
        return got != expected
    wide, rounded = got.astype(np.float64), expected.astype(got.dtype).astype(np.float64)
    return (wide != rounded) & ~(np.isnan(wide) & np.isnan(rounded))


def _beyond(got: NDArray[Any], expected: NDArray[Any], allowed: NDArray[Any]) -> Mask:
    error = np.abs(got.astype(np.float64) - expected)
    return ~((error <= allowed) & np.isfinite(error)) & _differs(got, expected)


@dataclass(frozen=True)
class Exact:
    """Equal to the oracle, once that is rounded to the output's dtype."""

    def wrong(self, got: NDArray[Any], expected: NDArray[Any]) -> Mask:
        return _differs(got, expected)

    def __str__(self) -> str:
        return _("exact")


@dataclass(frozen=True)
class Close:
    """Within `atol + rtol * |oracle|`."""

    rtol: float = 0
    atol: float = 0

    @np.errstate(all="ignore")
    def wrong(self, got: NDArray[Any], expected: NDArray[Any]) -> Mask:
        return _beyond(got, expected, self.atol + self.rtol * np.abs(expected))

    def __str__(self) -> str:
        return _("within rtol {rtol:g}, atol {atol:g}").format(rtol=self.rtol, atol=self.atol)


@dataclass(frozen=True)
class Ulps:
    """Within `ulps` steps of the output's dtype, measured at the oracle. Rounding costs 0.5."""

    ulps: float

    @np.errstate(all="ignore")
    def wrong(self, got: NDArray[Any], expected: NDArray[Any]) -> Mask:
        return _beyond(got, expected, self.ulps * ulp(expected, got.dtype))

    def __str__(self) -> str:
        return _("within {ulps:g} ULP").format(ulps=self.ulps)


# By the output's dtype. The 16-bit types get two steps at 1.0, and float32 room for long sums.
TOLERANCES: dict[str, Judge] = {
    "float16": Close(rtol=2e-3, atol=2e-3),
    "bfloat16": Close(rtol=1.6e-2, atol=1.6e-2),
    "float32": Close(rtol=1e-5, atol=1e-5),
    "float64": Close(rtol=1e-5, atol=1e-5),  # the host's last step on float32 results
}


def judge_of(judges: Judge | tuple[Judge, ...] | None, place: int, got: NDArray[Any]) -> Judge:
    """One output's judge: its own, the one of all outputs, or else its dtype's."""
    judge = judges[place] if isinstance(judges, tuple) else judges
    return judge or TOLERANCES.get(got.dtype.name, Exact())
