"""A check, the test kit and the tuner take a C++ kernel as they take a Python one."""

import re
from pathlib import Path

import numpy as np
import pytest

import npulab
from npulab import ascendc
from npulab.course import Case, Exercise, Ulps, evaluate
from npulab.testing import Mismatch, assert_matches

SOURCE = (Path(__file__).parents[2] / "examples/ascendc/add.asc").read_text(encoding="utf-8")
KERNEL = SOURCE[: SOURCE.index("int main()")].replace('#include "harness.h"', "")
X, Y = np.random.default_rng(0).uniform(1, 2, (2, 8192)).astype(np.float16)
ADD = Exercise(
    id="90.9",
    title="Add",
    answer="add",
    cases=lambda rng: [Case("n = 8,192", (X, Y), X.astype(np.float64) + Y)],
    judge=Ulps(0.5),
    hints=("", "", ""),
)


def operator(instruction="Add(z, x, y, TILE);"):
    try:
        module = ascendc.compile(KERNEL.replace("Add(z, x, y, TILE);", instruction))
    except ascendc.NoCompiler as error:
        pytest.skip(str(error))

    def add(x, y, cores=2):
        z = np.empty_like(x)
        module.add[cores](np.ascontiguousarray(x), y, z, x.size)
        return z

    return add


def test_a_right_kernel_passes_and_is_tuned():
    add = operator()
    assert evaluate(ADD, add).earned == ADD.marks
    assert npulab.tune(add, (X, Y), {"cores": [1, 4]}, expected=X + Y).best == {"cores": 4}


def test_a_wrong_value_leads_to_its_line_and_the_calls_before_it():
    add = operator("Mul(z, x, y, TILE);")
    told = str(evaluate(ADD, add, allow_starter=True))
    assert "Its inputs: `x[0]` = " in told
    assert re.search(r"\| Mul\(z, x, y, TILE\);\n +\| called from .*: Compute\(\);", told)
    with pytest.raises(Mismatch, match="n = 4,096, float16"):
        assert_matches(add, np.add, ["n", "n"], sizes={"n": range(4096, 20000, 4096)})
