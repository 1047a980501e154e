"""`npulab translate`, with the real pyasc, which it installs on first use."""

import os
from pathlib import Path

import numpy as np
import pytest

from npulab import ascendc, cli
from npulab.tools.translate import command

SCRIPT = """
import numpy as np
from npulab import asc

@asc.jit
def fill(x: asc.GlobalAddress, n: int):
    gm, t = asc.GlobalTensor(), asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, 64)
    gm.set_global_buffer(x)
    asc.duplicate(t, 7.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(gm, t, n)

@asc.jit
def leaves(x: asc.GlobalAddress, n: int):
    for i in range(n):
        break

@asc.jit
def reuses(x: asc.GlobalAddress, n: int):
    t = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, 64)
    i = n
    for i in range(n):
        asc.duplicate(t, 7.0, 64)
    asc.duplicate(t, 7.0, i)

@asc.jit
def tiled(x: asc.GlobalAddress, t: asc.adv.TCubeTiling):
    fill(x, t.m)

tiled[1](np.zeros(64, np.float32), asc.adv.TCubeTiling(m=32))
for kernel in (leaves, reuses, fill):
    kernel[1](np.zeros(64, np.float32), 32)
"""


@pytest.fixture(scope="module")
def pyasc():
    try:
        return os.environ.get("PYASC_PYTHON") or command.pyasc_python()
    except ValueError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


def test_a_script_becomes_cpp_that_runs_and_refusals_are_explained(
    pyasc, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("npulab.compat.install", lambda: None)
    Path("mine.py").write_text(SCRIPT)
    assert cli.main(["translate", "mine.py", "--pyasc", pyasc]) == 1
    said = capsys.readouterr().out
    assert "no Break statement" in said and "| break" in said and "a name of its own" in said
    assert Path("translated/mine/tiled.cpp").exists()
    x = np.zeros(64, np.float32)
    ascendc.compile(Path("translated/mine/fill.cpp")).fill[1](x, 32, np.zeros(1, np.uint64))
    assert x.tolist() == [7] * 32 + [0] * 32
    assert cli.main(["translate", "mine.py", "--pyasc", pyasc]) == 2
    assert "exists" in capsys.readouterr().err
