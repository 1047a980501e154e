"""A quick subset of the published cases, and the shipped table of results."""

from functools import cache

import pytest

from benchmarks.fidelity import results
from benchmarks.fidelity.cases import CASES, PUBLISHED, model_us
from npulab.views import fidelity

BANKS = [f"bank-s{number}" for number in range(1, 9)]
QUICK = [
    *BANKS,
    *("add-c3", "add-c4", "add-c5", "nd2nz-145"),
    *("copy-ub3", "copy-ub4", "copy-ub6", "copy-l1-2", "copy-l1-3", "copy-l1-6", "copy-l1-7"),
    *("mdl-on", "catlass-3a", "catlass-3b", "catlass-4a", "catlass-4b"),
    *("red256-2whole", "red256-3block", "red256-mixed"),
    *("relu-1", "relu-8", "sum4-1", "divide-8", "softmax-256"),
]


@cache
def figures(name):
    case = CASES[name]
    return model_us(case.trace(case.part), case.part)


def fresh_row(name):
    return results.row_of(CASES[name], figures(name))


@pytest.mark.parametrize("name", QUICK)
def test_a_case_is_near_the_chip_and_as_the_shipped_table_says(name):
    row = fresh_row(name)
    assert abs(fidelity.error(row)) < (0.1 if name in BANKS else 0.25)
    assert row == fidelity.read()[name], "run: python -m benchmarks.fidelity --write"


@pytest.mark.parametrize("name", ["relu-1", "relu-8", "sum4-1", "divide-8"])
def test_the_scalar_unit_is_the_busiest_pipe_of_a_short_kernel_on_queues(name):
    assert fresh_row(name)["model_pipe"] == fresh_row(name)["chip_pipe"] == "S"


def test_two_buffers_gain_little_where_all_cores_saturate_hbm():
    assert 0.95 < figures("add-c3")["task"] / figures("add-c4")["task"] < 1.1


def test_the_docs_give_the_errors_of_the_model_as_it_is():
    rows = fidelity.read() | {name: fresh_row(name) for name in QUICK}
    assert set(rows) == set(CASES) == set(PUBLISHED)
    docs = (results.ROOT / "docs" / "fidelity.md").read_text(encoding="utf-8")
    assert [line for line in results.summary(rows).splitlines()[:5] if line not in docs] == []


def test_every_large_step_goes_the_same_way_as_on_the_chip():
    steps = results.changes(fidelity.read() | {name: fresh_row(name) for name in QUICK})
    assert len(steps) > 10
    assert [name for name, (chip, model) in steps.items() if (chip - 1) * (model - 1) <= 0] == []
