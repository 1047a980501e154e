"""A finding leads to the learner's own line: the cell, the text and the calls on the way."""

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import npulab
from npulab import asc
from npulab.machine.trace import Site

f32, ALL = asc.float32, asc.PipeID.PIPE_ALL


@asc.jit
def copy_in(queue, x, count):
    x_gm, tile = asc.GlobalTensor(), queue.alloc_tensor(f32)
    x_gm.set_global_buffer(x)
    asc.data_copy(tile, x_gm, count)
    queue.enque(tile)


@asc.jit
def step(queue, x, count, frees):
    copy_in(queue, x, count)
    tile = queue.deque(f32)
    if frees:
        queue.free_tensor(tile)


@asc.jit
def three_steps(x, second_count, frees):
    pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(queue, 1, 256)
    step(queue, x, 64, frees)
    step(queue, x, second_count, frees)
    step(queue, x, 8, frees)


def finding_of(launch, *args):
    with pytest.raises(npulab.KernelError) as error:
        launch(*args)
    return error.value.finding


def test_a_finding_in_a_helper_gives_the_calls_that_led_there():
    finding = finding_of(three_steps[1], np.ones(64, np.float32), 60, True)
    inner, outer = finding.site.callers
    assert finding.site.text == "asc.data_copy(tile, x_gm, count)"
    assert (inner.function, inner.text) == ("step", "copy_in(queue, x, count)")
    assert f"called from test_sites.py:{outer.line}: step(queue, x, second_count" in finding.message


def test_each_call_of_a_helper_has_its_own_site():
    run = three_steps[2](np.ones(64, np.float32), 32, True)
    sites = [record.site for record in run.launches[0].records() if record.op == "data_copy"]
    assert sites[:3] == sites[3:] and len(set(sites)) == 3 and len({s.line for s in sites}) == 1


def test_every_kind_of_instruction_is_put_down_to_its_own_line():
    @asc.jit(insert_sync=True)
    def kernel(x):
        x_gm, tile = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 256)
        x_gm.set_global_buffer(x)
        for _ in range(2):  # the second turn finds its operands decoded
            asc.data_copy(tile, x_gm, 64)
            asc.abs(tile, tile, 64)
            asc.cast(tile, tile, asc.RoundMode.CAST_RINT, count=64)
            asc.reduce_sum(tile[64:], tile, tile[128:], 64)
            asc.data_copy(x_gm, tile, 64)

    records = kernel[1](np.ones(64, np.float32)).launches[0].records()
    work = [record for record in records if record.writes]
    assert len(work) == 10
    assert all(record.site.text.startswith(f"asc.{record.op}(") for record in work)


def test_a_deadlock_names_the_line_that_holds_the_buffer():
    finding = finding_of(three_steps[1], np.ones(64, np.float32), 64, False)
    assert finding.kind == "deadlock" and finding.other_site.text == "tile = queue.deque(f32)"
    assert f"queue[0] was dequeued at {finding.other_site.place}" in finding.message
    assert "free_tensor" in finding.message and "more buffers" not in finding.message


@pytest.mark.parametrize("dropped", [0, 1])
def test_a_kernel_with_only_barriers_is_told_of_pipe_barrier(dropped):
    @asc.jit
    def kernel(x):
        x_gm, tile = asc.GlobalTensor(), asc.LocalTensor(f32, tile_size=64)
        x_gm.set_global_buffer(x)
        asc.data_copy(tile, x_gm, 64)
        if dropped != 0:
            asc.pipe_barrier(ALL)
        asc.add(tile, tile, tile, 64)
        asc.data_copy(x_gm, tile, 64)

    message = finding_of(kernel[1], np.ones(64, np.float32)).message
    assert "Put asc.pipe_barrier(asc.PipeID.PIPE_ALL)" in message
    assert "a flag for asc.HardEvent." in message and "queue" not in message


def test_a_helper_called_on_the_host_says_so():
    with pytest.raises(TypeError, match="runs only inside a kernel"):
        step(None, None, 8, True)


def test_a_place_is_a_file_or_a_named_cell():
    assert Site("/some/where/add.asc", 19, "f", "").place == "add.asc:19"
    assert Site("<cell 5>", 19, "f", "").place == "cell 5, line 19"


@pytest.mark.parametrize("store_history", [True, False])
def test_a_notebook_cell_goes_by_its_prompt(store_history, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell()
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    for cell in ("a = 1", "def f(): pass", "b = 2"):
        shell.run_cell(cell, store_history=store_history)
    assert Site(shell.user_ns["f"].__code__.co_filename, 1, "f", "").place == "cell 2, line 1"
