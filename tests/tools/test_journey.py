"""The picture of each element's way: its strips, its marks and its bands, in both languages."""

import re

import numpy as np
import pytest

import npulab
from npulab import asc, ascendc
from npulab.course.report import CheckFailed
from npulab.course.testing import load_answer
from npulab.tools.debugging import journey

X = np.arange(1, 21, dtype=np.float32)
SHARES = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void shares(__gm__ float* x, __gm__ float* z) {
    InitSocState();
    GlobalTensor<float> xGm, zGm;
    xGm.SetGlobalBuffer(x);
    zGm.SetGlobalBuffer(z);
    LocalTensor<float> rows(TPosition::VECCALC, 0, 32);
    LocalTensor<float> sums(TPosition::VECCALC, 256, 8);
    LocalTensor<float> wide(TPosition::VECCALC, 512, 64);
    DataCopyPad(rows, xGm, DataCopyExtParams{4, 20, 0, 0, 0}, {true, 0, 3, 0});
    PipeBarrier<PIPE_ALL>();
    BlockReduceSum(sums, rows, 1, 32, 1, 1, 8);
    Brcb(wide, sums, 1, {1, 8});
    Div(rows, rows, wide, uint64_t(24), 1, {1, 1, 0, 8, 8, 8});
    PipeBarrier<PIPE_ALL>();
    DataCopy(zGm, rows, 32);
}"""


@asc.jit
def shares(x: asc.GlobalAddress, z: asc.GlobalAddress):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    rows = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, 32)
    sums = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 256, 8)
    wide = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 512, 64)
    padding = asc.DataCopyPadExtParams(x.dtype, True, 0, 3, 0)
    asc.data_copy_pad(rows, x_gm, asc.DataCopyExtParams(4, 20, 0, 0), padding)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.block_reduce_sum(sums, rows, 1, 32, 1, 1, 8)
    asc.brcb(wide, sums, 1, asc.BrcbRepeatParams(1, 8))
    asc.div(rows, rows, wide, 24, 1, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 8))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, rows, 32)


@pytest.fixture
def drawn(monkeypatch):
    """The strips and the bands of the pictures that a test draws, from the top."""
    strips, bands = [], []
    row, bands_of = journey.Journey._row, journey._bands

    def note_row(self, strip, *rest):
        strips.append(strip)
        row(self, strip, *rest)

    def note_bands(origins):
        bands.append(bands_of(origins))
        return bands[-1]

    monkeypatch.setattr(journey.Journey, "_row", note_row)
    monkeypatch.setattr(journey, "_bands", note_bands)
    return strips, bands


def marks(strip):
    return "".join(mark[:1] or "." for mark in strip.marks)


@pytest.mark.parametrize("language", ["Python", "C++"])
def test_each_instruction_shows_its_elements_and_where_they_come_from(drawn, language):
    kernel = shares if language == "Python" else ascendc.compile(SHARES).shares
    npulab.debug(kernel[1], X, np.zeros(40, np.float32)).picture()
    (x, padded, _, sums, unwritten, _, _, _, masked, _, _, result), bands = drawn
    assert (x.memory, x.values.tolist(), padded.memory) == ("GM", X.tolist(), "UB")
    assert marks(padded) == ".....ppp" * 4
    assert (marks(sums), marks(unwritten)) == ("....mmmm", "....nnnn")
    assert sums.values[:4].tolist() == [15, 40, 65, 90]
    assert (marks(masked), marks(result)) == ("." * 24 + "m" * 8, "." * 32 + "n" * 8)
    load, sum_blocks, spread, numerators, divisors, _ = bands
    assert load == [[8 * row, 8 * row + 4, 5 * row, 5 * row + 4] for row in range(4)]
    assert sum_blocks == [[row, row, 8 * row, 8 * row + 7] for row in range(4)]
    assert spread[:4] == [[8 * row, 8 * row + 7, row, row] for row in range(4)]
    assert numerators == [[0, 23, 0, 23]]
    assert divisors == [[8 * row, 8 * row + 7, 0, 7] for row in range(3)]  # a stride of 0


def test_a_wrong_element_of_a_long_array_is_shown_with_its_neighbours(drawn):
    picture = npulab.debug("01.2", load_answer("01.2", starter=True)).picture()
    result = drawn[0][-2]
    assert picture.alt == "The way to result[256], which is wrong"
    assert (result.places, marks(result)) == (range(240, 272), "." * 16 + "w" * 16)
    assert max(len(strip.places) for strip in drawn[0]) == 32


def test_a_transposed_load_is_followed_by_its_values(drawn):
    x = np.arange(1024).astype(np.float16)
    npulab.debug(load_answer("08.2"), x.reshape(1, 16, 64), x.reshape(1, 64, 16)).picture()
    assert [[place, place, 16 * place, 16 * place] for place in range(16)] in [
        each[:16] for each in drawn[1]
    ]


def test_equal_values_leave_no_gap_in_a_plain_copy(drawn):
    a = (np.arange(256) % 200).astype(np.float16).reshape(16, 16)
    npulab.debug(load_answer("08p.1"), a, np.eye(16, dtype=np.float16)).picture()
    assert drawn[1][0] == drawn[1][-1] == [[0, 255, 0, 255]]


def test_later_instructions_can_be_chosen_and_the_rest_are_counted():
    found = npulab.debug(shares[1], X, np.zeros(40, np.float32))
    lines = re.findall(r">(asc\.\w+|Not drawn.*?)[(<]", found.picture(3).svg())
    assert lines == ["asc.div", "asc.data_copy", "Not drawn: 3 other instructions."]


def test_a_failed_check_shows_the_picture_and_a_passed_one_does_not(capsys):
    wrong = load_answer("01.2", ("0.125", "0.25"))
    with pytest.raises(CheckFailed):
        npulab.check("01.2", wrong)
    assert "<Picture: The way to result[" in capsys.readouterr().out
    npulab.check("01.2", load_answer("01.2"))
    assert "Picture" not in capsys.readouterr().out
