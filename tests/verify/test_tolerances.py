"""Tolerances, against values worked out by hand."""

import ml_dtypes
import numpy as np
import pytest

from npulab.course import Close, Exact, Ulps

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("judge", "dtype", "got", "oracle", "is_wrong"),
    [
        (Exact(), np.float16, 2048, 2049, False),  # the tie rounds to even
        (Exact(), np.float16, 2050, 2049, True),
        (Exact(), np.float16, NAN, NAN, False),
        (Exact(), np.float16, INF, 70000, False),
        (Exact(), np.int8, 44, 300, True),  # the oracle does not wrap
        (Close(rtol=0.01), np.float32, 100.5, 100, False),
        (Close(rtol=0.01), np.float32, 101.5, 100, True),
        (Close(atol=1), np.float32, NAN, 0, True),
        (Close(rtol=1), np.float32, 5, INF, True),
        (Close(rtol=1), np.float32, INF, INF, False),
        (Ulps(2), np.float16, 1 + 2 * 2**-10, 1, False),
        (Ulps(2), np.float16, 1 + 3 * 2**-10, 1, True),
        (Ulps(1), np.float16, 2**-24, 0, False),
        (Ulps(1), np.float16, 0, 3 * 2**-24, True),
        (Ulps(1), ml_dtypes.bfloat16, 258, 256, False),
        (Ulps(1), ml_dtypes.bfloat16, 260, 256, True),
    ],
)
def test_the_verdict(judge, dtype, got, oracle, is_wrong):
    with np.errstate(all="ignore"):
        assert judge.wrong(np.array([got], dtype), np.array([oracle], np.float64))[0] == is_wrong
