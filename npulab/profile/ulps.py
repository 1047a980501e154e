"""The spacing of floating-point numbers, which errors are measured in."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def _finfo(dtype: Any) -> Any:
    if np.issubdtype(dtype, np.floating):
        return np.finfo(dtype)
    import ml_dtypes  # takes a second to load, which each graded hand-in would pay

    return ml_dtypes.finfo(dtype)


def ulp(exact: ArrayLike, dtype: Any = np.float16) -> NDArray[np.float64]:
    """The step between neighbouring values of `dtype`, at each exact value."""
    info = _finfo(dtype)
    # Subnormals all have the spacing of the smallest normal number.
    size = np.maximum(np.abs(np.asarray(exact, np.float64)), float(info.smallest_normal))
    return np.ldexp(float(info.eps), np.frexp(size)[1] - 1)
