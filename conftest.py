"""Hooks for the notebooks and the tests alike."""

from pathlib import Path

import nbformat
import pytest
from nbval.plugin import IPyNbCell, IPyNbFile

from npulab.ascendc import NoCompiler
from npulab.ascendc.building import toolchain
from npulab.course.material import lesson_id

ROOT = Path(__file__).parent


def has_compiler():
    try:
        return bool(toolchain.runtime())
    except NoCompiler:
        return False


collect_ignore_glob = [] if has_compiler() else ["solutions/1[45]_*", "tests/ascendc/*"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Where C++ cannot be built, what needs it is skipped, so that the other tests still pass."""
    try:
        return (yield)
    except NoCompiler as error:
        pytest.skip(str(error))


pytest_runtest_setup = pytest_runtest_call


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Gives each lesson one more cell, which tries its widgets while its kernel still runs."""
    report = yield
    is_lesson = collector.path.parent == ROOT / "notebooks" and lesson_id(collector.path)
    if isinstance(collector, IPyNbFile) and is_lesson and report.result:
        source = (ROOT / "tests" / "course" / "move_widgets.py").read_text("utf-8")
        cell, options = nbformat.v4.new_code_cell(source), report.result[-1].options.copy()
        options["check"] = False
        place = {"name": "widgets", "cell_num": len(report.result)}
        report.result.append(IPyNbCell.from_parent(collector, cell=cell, options=options, **place))
    return report
