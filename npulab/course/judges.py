"""How near its float64 oracle a result must be."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from npulab.language import _
from npulab.views.analysis.ulps import ulp

Mask = NDArray[np.bool_]


class Judge(Protocol):
    """`str(judge)` words the tolerance, to follow "must be"."""

    def wrong(self, got: NDArray[Any], expected: NDArray[Any]) -> Mask:
        """Where `got`, in the dtype that the kernel stored, is too far from the oracle."""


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

    def wrong(self, got: NDArray[Any], expected: NDArray[Any]) -> Mask:
        return _beyond(got, expected, self.atol + self.rtol * np.abs(expected))

    def __str__(self) -> str:
        return _("within rtol {rtol:g}, atol {atol:g}").format(rtol=self.rtol, atol=self.atol)


@dataclass(frozen=True)
class Ulps:
    """Within `ulps` steps of the output's dtype, measured at the oracle. Rounding costs 0.5."""

    ulps: float

    def wrong(self, got: NDArray[Any], expected: NDArray[Any]) -> Mask:
        return _beyond(got, expected, self.ulps * ulp(expected, got.dtype))

    def __str__(self) -> str:
        return _("within {ulps:g} ULP").format(ulps=self.ulps)
