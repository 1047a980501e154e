"""Cases that the MatMul exercises share."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from npulab.verify.cases import Case


def integer_matrix(rng: np.random.Generator, *shape: int) -> NDArray[np.float16]:
    """Small whole numbers, whose products sum exactly in fp32 in any order."""
    return rng.integers(-8, 9, shape, np.int8).astype(np.float16)


def product_case(
    rng: np.random.Generator, m: int, n: int, k: int, dtype: DTypeLike = np.float32, **options: Any
) -> Case:
    """The case `answer(a, b)`, which returns A × B. `options` are further fields of the Case."""
    a, b = integer_matrix(rng, m, k), integer_matrix(rng, k, n)
    expected = a.astype(np.float64) @ b.astype(np.float64)
    return Case(f"M = {m:,}, N = {n:,}, K = {k:,}", (a, b), expected, dtype=dtype, **options)
