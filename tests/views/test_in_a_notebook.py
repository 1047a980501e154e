"""What a cell shows in a real Jupyter kernel: warnings, errors, prompts, and after an interrupt."""

import re
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

from npulab.views.notebook import WIDGET_MIME

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
SET_UP = """import numpy as np, npulab
from helpers import Address, copy_in, copy_out, in_gm, new_floats, new_queue, new_queues
from npulab import asc, views

@asc.jit
def each_tile(x: Address, z: Address, tile: int, tiles: int, leak: int):
    pipe = asc.TPipe()
    loads, stores = new_queues(pipe, 256, 256)
    spare, wide, work = new_queue(pipe, UB, 32), new_floats(pipe, 8), new_floats(pipe, 8)
    for i in range(tiles):
        copy_in(loads, in_gm(x), tile)
        old, new = loads.deque(x.dtype), stores.alloc_tensor(x.dtype)
        asc.exp(new, old, 64)
        stores.enque(new)
        loads.free_tensor(old)
        copy_out(stores, in_gm(z + 64 * i), 64)
    if leak:
        spare.alloc_tensor(x.dtype)

@asc.jit
def kernel(x: Address, z: Address, tile: int = 64, tiles: int = 1, leak: int = 0):
    each_tile(x, z, tile, tiles, leak)

def leaky(x, n=1):
    z = np.empty_like(x)
    kernel[1](x, z, leak=1)
    return z

UB, x, z = asc.TPosition.VECIN, np.ones(64, np.float32), np.zeros(6400, np.float32)"""


@pytest.fixture(scope="module")
def cell():
    """Runs a cell, and gives the contents of its outputs."""
    manager, client = start_new_kernel(cwd=str(NOTEBOOKS))

    def run(source):
        outputs = []
        client.execute_interactive(
            source,
            timeout=120,
            allow_stdin=True,
            output_hook=lambda message: outputs.append(message["content"]),
            stdin_hook=lambda _: client.input("c"),
        )
        outputs = [each for each in outputs if "comm_id" not in each]
        assert not any(each.get("name") == "stderr" for each in outputs)
        return [each for each in outputs if each.keys() & {"data", "text", "traceback"}]

    try:
        assert run(SET_UP) == []
        assert run(f"import sys; sys.path.append({str(NOTEBOOKS.with_name('tests'))!r})") == []
        assert run("from views.reading import click") == []
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def html(outputs):
    assert not any("traceback" in each for each in outputs), outputs
    return "".join(each.get("data", {}).get("text/html", "") for each in outputs)


def text(outputs):
    parts = (each.get("text") or each.get("data", {}).get("text/plain", "") for each in outputs)
    return "\n".join(parts)


def test_a_chart_draws_after_an_interrupt_in_the_middle_of_loading_matplotlib(cell):
    cell("""import _thread, sys
class Stop:
    def find_spec(self, name, *_):
        if name == "matplotlib.rcsetup":
            sys.meta_path.remove(self)
            _thread.interrupt_main()
sys.meta_path.insert(0, Stop())""")
    chart = 'views.bars("Times", ["a", "b"], [1, 2], "µs")'
    assert [each.get("ename") for each in cell(chart)] == ["KeyboardInterrupt"]
    assert "<img" in html(cell(chart))


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("y = leaky(x)", 1),
        ("kernel[1](x, z, leak=1)", 1),
        ("for _ in range(3): leaky(x)", 1),
        ("with npulab.simulate() as run: leaky(x), leaky(x)\nviews.timeline(run)", 1),
        ("unshown = views.timeline(kernel[1](x, z, leak=1))", 1),
        ("views.show(kernel[1](x, z, leak=1))\ny = leaky(x)", 1),
        ("views.live_timeline(kernel[1](x, z, leak=1))", 1),
        ("npulab.debug(leaky, x, expected=np.exp(x))", 1),
        ("with views.hide_warnings('overflow'): leaky(x)", 1),
        ("with views.hide_warnings('leftover-state'): leaky(x)", 0),
        ("views.timeline(kernel[1](x, z, leak=1)).without_warnings()", 0),
        ("best = npulab.tune(leaky, (x,), {'n': [1, 2]}, expected=None)", 0),
        ("widget = views.explore(lambda n: leaky(x, n).size, n=[1, 2])", 1),
        ("widget.controls['n'].value = 2", 0),
        ("views.explore(lambda n: kernel[1](x, z, leak=n), n=[1, 2])", 0),  # it is in the widget
        ("run = kernel[1](x, z)", 0),
    ],
)
def test_a_warning_shows_once_in_the_cell_that_runs_the_kernel(cell, source, count):
    assert html(cell(source)).count("Warning: leftover-state") == count


def test_a_check_shows_no_warning_outside_its_report(cell):
    (report,) = cell("run = npulab.try_out('01.1', lambda a, b: leaky(np.ones(64, 'f4')))")
    assert "Exercise 01.1" in html([report])


def test_a_lesson_picks_its_finding_by_kind(cell):
    cell("run = kernel[1](100 * x, z, leak=1)")
    for kind in ("overflow", "leftover-state"):
        assert re.findall("Warning: (.*)", text(cell(f"views.findings(run, {kind!r})"))) == [kind]
    assert text(cell("views.findings(run, 'race')")) == "No race finding."


def test_no_lesson_picks_a_finding_by_its_place():
    lessons = {path.name: path.read_text("utf-8") for path in NOTEBOOKS.glob("*.ipynb")}
    assert lessons and [name for name in lessons if "findings[" in lessons[name]] == []


def test_the_barrier_that_a_race_asks_for_mends_it_as_typed(cell):
    kernel = """@asc.jit
def racy(x: Address):
    tile = asc.LocalTensor(x.dtype, UB, 0, 64)
    asc.data_copy(tile, in_gm(x), 64)
    {}
    asc.abs(tile, tile, 64)
racy[1](x)"""
    box, _error = cell(kernel.format("pass"))
    barrier = re.search(r"Put (\S+) between", text([box]))[1]
    assert "findings: none" in text(cell(kernel.format(barrier)))


def test_the_learner_s_line_leads_a_finding_that_arises_in_a_helper(cell):
    box, error = cell("kernel[1](x, z, 61)")
    _, message, own, helper, call = text([box]).splitlines()
    assert message.startswith("cell 1, line 11 in each_tile")
    assert own == "11 | copy_in(loads, in_gm(x), tile)"
    assert "helpers.py" in helper and "called from cell 1, line 22" in call
    assert error["traceback"] == ["KernelError: misaligned at cell 1, line 11"]


def test_pictures_and_the_debugger_give_the_learner_s_lines_and_names(cell):
    cell("run = kernel[1](x, z, tiles=4)")
    rows = re.findall(r"cell 1, line (\d+) .* (\S+\(.*)", text(cell("views.line_table(run)")))
    assert {"11", "13", "16"} <= {line for line, _ in rows} and "22" not in dict(rows)
    details = text(cell("print(click(views.live_timeline(run), 'data_copy, tile 2'))"))
    note = details.partition("npulab-note")[2]
    assert note.index("cell 1, line 11") < note.index("helpers.py")
    names = cell("print(*dict.fromkeys(b.owner for b in run.launches[0].cores[0].buffers))")
    assert text(names).split() == ["loads", "stores", "spare", "wide", "work"]
    history = text(cell("npulab.debug(leaky, x, expected=x).origin()"))
    assert "copy_in(loads" in history and "stores#0[0]" in history and "helpers" not in history


def test_a_widget_shows_from_the_middle_of_a_cell(cell):
    before, live, after = cell("views.show('a', views.live_timeline(kernel[1](x, z)), 'b', 'c')")
    assert WIDGET_MIME in live["data"] and (text([before]), text([after])) == ("a", "b\nc")
    assert "<img" in html(cell("views.stack('a', views.live_timeline(kernel[1](x, z)))"))


def test_the_tip_under_a_crowded_timeline_runs_as_typed(cell):
    picture = text(cell("print(views.timeline(kernel[1](x, z, tiles=100)).svg())"))
    (live,) = cell(re.search(r"[\w.]*live_timeline\(.*?\)", picture)[0])
    assert WIDGET_MIME in live["data"] and "Timeline of kernel" in text([live])


def test_a_slow_sweep_leaves_the_same_output_as_a_quick_one(cell):
    cell("from npulab.views.widgets import sweeps\nimport time\nsweeps.QUIET_SECONDS = 0.01")
    first, *bars, last = cell("_ = views.sweep(time.sleep, [0.15])")
    assert "1/1" in text(bars) and first["data"] == last["data"] == {}


def test_breakpoint_in_a_kernel_gives_the_prompt(cell):
    shown = text(cell("@asc.jit\ndef stops():\n    breakpoint()\n    i = 1\nstops[1]();"))
    assert "stops()" in re.sub(r"\x1b\[.*?m", "", shown)  # the debugger's heading


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        ("kernel[1](x)", "missing a required argument: 'z'"),
        ("kernel[1](x, z, size=3)", "unexpected keyword"),
        ("kernel[1]([1.0], z)", "x is a list"),
        ("kernel[1](x[::2], z)", "not contiguous"),
        ("kernel[1](x.astype(complex), z)", "dtype complex128"),
        ("kernel[1](x, z, 'wide')", "tile is a str"),
        ("kernel[0](x, z)", "number of cores"),
        ("kernel(x, z)", "needs a number of cores"),
    ],
)
def test_a_wrong_argument_gets_one_line(cell, launch, words):
    (error,) = cell(launch)
    (line,) = error["traceback"]
    assert words in line and re.match(r"\w+Error at cell \d+, line 1: ", line)


def test_a_traceback_from_a_kernel_has_only_the_learner_s_frames(cell):
    (error,) = cell("@asc.jit\ndef slip():\n    nothing\nslip[2]()")
    assert error["ename"] == "NameError" and ".py" not in "".join(error["traceback"])
