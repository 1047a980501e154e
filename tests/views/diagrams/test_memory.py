"""The pictures of splits, blocks, lanes, banks and buffers show what the run did."""

import re

import numpy as np
import pytest
from views.kernels import run_stream
from views.reading import texts

from npulab import asc, views
from npulab.views import bank_grid, blocks, splits

UB = asc.TPosition.VECCALC


@asc.jit
def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def fill_kernel(z: asc.GlobalAddress, share: int, tile: int):
    ones = asc.LocalTensor(asc.float16, UB, 0, 64)
    asc.duplicate(ones, 1.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for at in range(0, share, tile):
        exact = asc.DataCopyExtParams(1, 2 * min(tile, share - at), 0, 0)
        asc.data_copy_pad(in_gm(z + asc.get_block_idx() * share + at), ones, exact)


@asc.jit
def pad_kernel(x: asc.GlobalAddress, seen: asc.GlobalAddress):
    tile = asc.LocalTensor(asc.float32, UB, 0, 16)
    pad = asc.DataCopyPadExtParams(asc.float32, True, 2, 0, -1.0)
    asc.data_copy_pad(tile, in_gm(x), asc.DataCopyExtParams(2, 12, 8, 0), pad)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(in_gm(seen), tile, 16)


@asc.jit
def add_kernel(src1_at: int, block_stride: int, mask: int):
    a, b, c = (asc.LocalTensor(asc.float16, UB, at, 4096) for at in (0, src1_at, 0x10000))
    repeat_stride = 8 if block_stride == 1 else 1
    asc.add(c, a, b, mask, 16, asc.BinaryRepeatParams(block_stride, 1, 1, repeat_stride, 8, 8))


def count_of(picture, fill):
    """The rectangles of one colour, without its swatch in the legend."""
    return len(re.findall(rf'<rect [^>]*fill="{fill}"', picture.svg())) - 1


def test_a_split_shows_tiles_tails_and_what_is_missing():
    z = np.zeros(170, np.float16)
    picture = splits.split(fill_kernel[2](z, 80, 32), "z", z)
    assert texts(picture).count("80 = 2 × 32 + 16") == 2 and "10 never stored" in texts(picture)
    assert (count_of(picture, views.BLUE), count_of(picture, views.ORANGE)) == (4, 2)


def test_stored_blocks_mark_lost_and_overwritten_elements():
    z = np.zeros(32, np.float16)
    run = fill_kernel[1](z, 20, 32)
    assert count_of(blocks.stored(run, "z", z), views.RED) == 12
    assert count_of(blocks.stored(run, "z", z, count=17), views.ORANGE) == 3


def test_a_load_shows_its_real_padding():
    x, seen = np.arange(10, dtype=np.float32).reshape(2, 5), np.zeros(16, np.float32)
    picture = blocks.loaded(pad_kernel[1](x, seen), x, seen)
    assert "2 bursts of 12 B" in texts(picture) and texts(picture).count("−1") == 10
    assert count_of(picture, views.tint(views.ORANGE, 0.35)) == 10


def test_lanes_draws_each_active_lane_of_a_repeat():
    picture = blocks.lanes(add_kernel[1](0x4100, 1, 40), "add")
    assert picture.alt == "add: 16 repeats of 40 lanes"
    first_repeat = re.search(rf'<path d="([^"]*)" fill="{views.tile_colour(0)}"', picture.svg())
    assert first_repeat[1].count("M") == 40


@pytest.mark.parametrize(
    ("src1_at", "block_stride", "cost", "clashes"),
    [(0x4100, 1, "1 cycle", 0), (0x4000, 1, "2 cycles", 8), (0x4100, 16, "8 cycles", 1)],
)
def test_the_bank_grid_marks_the_groups_that_cost_cycles(src1_at, block_stride, cost, clashes):
    picture = bank_grid.grid(add_kernel[1](src1_at, block_stride, 128), "add", repeat=3)
    assert picture.alt == f"add: {cost} a repeat"
    assert picture.svg().count(f'fill="{views.RED}"') == clashes
    assert [texts(picture).count(name) for name in ("src0", "src1", "dst")] == [8, 8, 8]


@pytest.mark.parametrize(("src1_at", "banks"), [(0x14100, 0), (0x14000, 0), (0x14020, 7)])
def test_the_bank_grid_marks_read_write_conflicts_unless_banks_pair_up(src1_at, banks):
    picture = bank_grid.grid(add_kernel[1](src1_at, 1, 128), "add")
    assert picture.svg().count(f'fill="{views.RED}" stroke=') == banks


def test_bad_requests_name_their_cause():
    z = np.zeros(4096, np.float16)
    run = fill_kernel[1](z, 16, 16)
    with pytest.raises(ValueError, match="no array 'out'"):
        splits.split(run, "out", z)
    with pytest.raises(ValueError, match="256 rows"):
        blocks.stored(run, "z", z)
    with pytest.raises(ValueError, match="a run that loads something"):
        blocks.loaded(run, z.reshape(64, 64), z)
    with pytest.raises(ValueError, match="no vector instruction 'add'"):
        blocks.lanes(run, "add")
    with pytest.raises(ValueError, match="no repeat 1"):
        bank_grid.grid(run, "duplicate", repeat=1)


def test_the_ub_map_adds_up_the_buffers():
    assert "UB: 32 KiB of 192 KiB in use (17%)" in texts(views.ub_map(run_stream()))
