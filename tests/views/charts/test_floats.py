"""ULPs, and the pictures of floating point."""

import ml_dtypes
import numpy as np
import pytest

from npulab.course import Ulps
from npulab.views import floats

PATTERNS = np.arange(2**16, dtype=np.uint16).view(np.float16)
FINITE = PATTERNS[np.isfinite(PATTERNS)]


def test_an_ulp_is_the_gap_to_the_next_fp16_value():
    rising = PATTERNS[:0x7C00].astype(np.float64)
    np.testing.assert_array_equal(floats.ulp(rising[:-1]), np.diff(rising))
    np.testing.assert_array_equal(floats.ulp(-rising), floats.ulp(rising))


def test_ulps_of_the_other_formats():
    assert floats.ulp(1, np.float32) == 2.0**-23
    assert floats.ulp(1, ml_dtypes.bfloat16) == 2.0**-7


def test_lessons_and_checks_count_ulps_alike():
    rng = np.random.default_rng(0)
    exact = FINITE.astype(np.float64) * rng.uniform(0.998, 1, FINITE.size)
    beyond = floats.ulp_error(FINITE, exact) > 1
    assert 0 < beyond.sum() < beyond.size
    np.testing.assert_array_equal(Ulps(1).wrong(FINITE, exact), beyond)


def test_a_plot_of_every_fp16_input_is_small():
    errors = np.random.default_rng(0).uniform(0, 100, FINITE.size)
    assert len(floats.error_plot(FINITE, {"a": errors}).html()) < 15_000


def test_one_bad_input_among_thousands_shows():
    errors = np.ones(FINITE.size)
    plain = floats.error_plot(FINITE, {"a": errors}).shapes()
    errors[5] = 500
    assert floats.error_plot(FINITE, {"a": errors}).shapes() != plain
    errors[5] = np.nan
    assert "NaN or inf" in floats.error_plot(FINITE, {"a": errors}).shapes()
    assert "NaN or inf" not in plain


def test_both_errors_draws_two_charts():
    shapes = floats.both_errors(FINITE, FINITE, {"same": FINITE}).shapes()
    assert "Absolute error" in shapes and "Error in ULPs" in shapes


def test_the_formats_show_their_limits():
    shapes = floats.formats().shapes()
    assert all(f">{label}<" in shapes for label in ("65,504", "6.0e−8", "3.4e38", "23"))


def test_the_orders_of_a_sum_are_worked_out_in_the_type():
    values = [2048, 1, 1, 1, 1, 1, 1, 1]
    assert floats.sum_orders(values).alt.count("gives 2,048") == 1
    assert "Tree order gives 2,054" in floats.sum_orders(values).alt
    assert floats.sum_orders(values, np.float32).alt.count("gives 2,055") == 2


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="'a' has 2 errors for 3 inputs"):
        floats.error_plot([1, 2, 3], {"a": [1, 2]})
    with pytest.raises(ValueError, match="not 3"):
        floats.sum_orders([1, 2, 3])
