"""The test kit, as docs/tools.md shows it."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from tools.manual import NO_TAIL, USES, documented

from npulab.testing import Exact, Mismatch, assert_matches
from npulab.tools.cells import run_cell


def twice(x):
    return 2 * x


def test_the_manuals_examples_work():
    names = documented()
    run_cell("".join(USES), names)
    names["test_double"]()
    assert {each.kind for each in names["tuning"].dropped} == {"capacity"}
    assert np.array_equal(names["z"], 2 * names["x"])


@pytest.mark.parametrize(
    ("edits", "smallest"),
    [
        ([NO_TAIL], 1025),
        ([NO_TAIL, ("tile=1024", "tile=1200")], 1201),
        ([("values, values, count)", "values, values, count // 16 * 16 if n > 99 else n)")], 100),
        ([("count = n - at", "count = n - at % (4 * tile)")], 4097),
    ],
)
def test_a_planted_tail_bug_shrinks_to_the_smallest_length_that_fails(edits, smallest):
    double = documented(*edits)["double"]
    with pytest.raises(Mismatch, match=f"With n = {smallest:,}, float16: ") as caught:
        assert_matches(double, twice)
    assert caught.value.sizes == {"n": smallest}
    assert caught.value.inputs[0].shape == (smallest,)
    assert_matches(double, twice, sizes={"n": range(1, smallest)}, examples=10)


def test_a_wrong_value_comes_with_its_input_and_line():
    double = documented(("asc.add(", "asc.mul("))["double"]
    with pytest.raises(Mismatch, match=r"(?s)rows = 1, float16.*`x\[0, 0\]` = .*asc\.mul\("):
        assert_matches(double, twice, ["rows 3"])


def test_a_fault_of_one_dtype_is_found():
    double = documented(("x.dtype.sizeof()", "2"))["double"]
    with pytest.raises(Mismatch, match="n = 1, float32"):
        assert_matches(double, twice)


def test_tolerances_follow_the_dtype():
    double, options = documented()["double"], {"examples": 2}
    assert_matches(double, lambda x: 2.001 * x, dtypes=[np.float16], **options)
    assert_matches(double, twice, dtypes=[np.int32], **options)
    with pytest.raises(Mismatch, match="float32"):
        assert_matches(double, lambda x: 2.001 * x, **options)
    with pytest.raises(Mismatch, match="exact"):
        assert_matches(double, lambda x: 2.01 * x, judge=Exact(), **options)
    with pytest.raises(Mismatch, match="bfloat16: parameter"):  # add has no bfloat16
        assert_matches(double, twice, dtypes=[bfloat16], **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sizes": {"m": [1]}}, "shapes names only n"),
        ({"sizes": {"n": (1, 100)}}, "a range or a list"),
        ({"sizes": {"n": range(0)}}, "a range or a list"),
        ({"shapes": []}, "must name the axes"),
        ({"dtypes": []}, "at least one dtype"),
    ],
)
def test_the_kit_names_a_bad_argument(options, cause):
    with pytest.raises(ValueError, match=cause):
        assert_matches(print, twice, **options)
