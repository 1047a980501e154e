"""The `%%ascendc` cell."""

import pytest
from IPython.core.interactiveshell import InteractiveShell

import npulab
from npulab.course.material import installed_course
from npulab.course.saved import read_saved
from npulab.tools import cells

KERNEL = """#include "kernel_operator.h"
__global__ __vector__ void kernel(GM_ADDR x) {
    AscendC::LocalTensor<half> t(AscendC::TPosition::VECCALC, 0, 128);
    %s
}
"""


@pytest.fixture
def shell():
    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext npulab", store_history=True).raise_error()
    yield shell
    InteractiveShell.clear_instance()


def test_a_cell_takes_options_and_its_findings_count_every_line(shell):
    body = "Duplicate(t, half(N), 16), Abs(t, t, 16);"
    cell = "\n\n%%ascendc module -DN=1 --cce-auto-sync=off\n" + KERNEL % body
    shell.run_cell(cell, store_history=True).raise_error()
    assert shell.user_ns["module"].kernel is shell.user_ns["kernel"]
    with pytest.raises(npulab.KernelError, match=r"race: cell \d+, line 7 in kernel"):
        shell.user_ns["kernel"][1](None)


@pytest.mark.parametrize(
    ("old", "new", "cell_id"),
    [
        ("128);", "128)", None),
        ("void", "viod", None),
        ("%%ascendc", "%%ascendc -O2", None),
        ("__global__ __vector__", "__aicore__", None),
        ("void kernel", "void renamed", "the same"),
    ],
)
def test_an_edited_cell_leaves_no_old_kernel_bound(shell, old, new, cell_id):
    cell = "%%ascendc\n" + KERNEL % ""
    shell.run_cell(cell.replace("void kernel", "void other"), cell_id="another")
    shell.run_cell(cell, cell_id=cell_id)
    assert {"kernel", "other"} <= shell.user_ns.keys()
    shell.run_cell(cell.replace(old, new), cell_id=cell_id)
    assert {"kernel", "other"} & shell.user_ns.keys() == {"other"}


@pytest.mark.parametrize("options", ["-O2", "-D1=2", "-DN='"])
def test_a_wrong_option_gets_one_line(shell, capsys, options):
    assert not shell.run_cell(f"%%ascendc {options}\n" + KERNEL % "").success
    assert capsys.readouterr().out.count("\n") == 1


def test_the_cell_of_lesson_08_finds_its_header_among_the_exercises_too():
    course = installed_course()
    sources = read_saved(course.find("08").read_bytes()).code
    with cells.inside(course.root / "exercises"):
        assert any(
            name.endswith("custom")
            for name in cells.run_cells(filter(cells.CPP_CELL.match, sources))
        )
