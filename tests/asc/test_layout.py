"""One door to the instructions, and a short way behind it."""

import re
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from checks.kit import f32, gm, launch, ub

import npulab
from npulab import asc, ops, runtime
from npulab.machine.trace import Site

ROOT = Path(__file__).parents[2]


def test_the_python_front_end_has_the_instructions_of_the_door():
    names = [n for n, v in vars(ops).items() if n[0] != "_" and not isinstance(v, ModuleType)]
    assert len(names) > 100 and all(getattr(asc, name) is getattr(ops, name) for name in names)


def test_a_front_end_needs_only_the_door_and_a_line():
    site = Site("double.asc", 7, "twice", "DataCopy(tile, x, 5);")

    def kernel(core, placed):
        core.pinned_site, x = site, ops.GlobalTensor()
        x.set_global_buffer(ops.GlobalAddress.of(placed["x"]))
        ops.data_copy(ops.LocalTensor(ops.float32, tile_size=8), x, 5)

    arrays = {"x": np.ones(8, np.float32)}
    with pytest.raises(npulab.KernelError, match=r"double.asc:7 in twice, .*: DATA_COPY OF 5"):
        runtime.launch("twice", ops.KernelType.AIV_ONLY, 1, arrays, kernel, wording=str.upper)


@pytest.mark.parametrize("op", ["data_copy", "add"])
def test_an_instruction_in_a_loop_passes_through_five_files(op):
    files, before = set(), sys.getprofile()

    def kernel(x):
        runtime.current_core().pinned_site = Site("loop.asc", 1, "loop", "")
        source, tile = gm(x), ub(f32, 0, 64)
        asc.duplicate(tile, 0, 64)
        instruction = getattr(ops, op)
        for _ in range(2):
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            files.clear()
            sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename)))
            instruction(*((tile, tile, tile) if op == "add" else (tile, source)), 64)
            sys.setprofile(before)

    launch(kernel, np.ones(64, np.float32))
    assert len([file for file in files if file.is_relative_to(Path(npulab.__file__).parent)]) == 5


def test_the_row_that_the_guide_shows_is_an_instruction():
    guide = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    names = dict(vars(ops.elementwise))
    exec(re.search(r"(?m)^abs_sub = .*$", guide)[0], names)

    def kernel(x):
        a, b = asc.LocalTensorAuto(f32, 8), asc.LocalTensorAuto(f32, 8)
        asc.data_copy(a, gm(x), 8)
        asc.duplicate(b, 3, 8)
        names["abs_sub"](a, a, b, 8)
        asc.data_copy(gm(x), a, 8)

    x = np.arange(8, dtype=np.float32)
    launch(kernel, x)
    assert x.tolist() == [3, 2, 1, 0, 1, 2, 3, 4]


def test_a_remembered_instruction_is_still_checked_on_every_line():
    def kernel(x):
        pipe, queue = asc.TPipe(), asc.TQue()
        pipe.init_buffer(queue, 1, 32)
        tile = queue.alloc_tensor(f32)
        asc.abs(tile, tile, 8)
        asc.abs(tile, tile, 16)
        asc.abs(tile, tile, 16)
        queue.free_tensor(tile)
        asc.abs(tile, tile, 8)

    run = launch(kernel, np.ones(8, np.float32), strict=False)
    assert [finding.kind for finding in run.findings] == ["out-of-bounds"] * 2 + ["queue"]
