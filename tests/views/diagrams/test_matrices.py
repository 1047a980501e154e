"""The pictures of the cube: the roofline, fractal layouts, block owners and L2 hits."""

import numpy as np
import pytest
from library.matmul.kernels import matmul, tiling, to_nz

import npulab
from npulab import views
from npulab.views import matrices, roofline

M, N, K = 64, 96, 256


@pytest.fixture(scope="module")
def run():
    a, b = np.ones((M, K), np.float16), np.ones((K, N), np.float16)
    t = tiling(M, N, K, single_core_m=32, used_core_num=2)
    return matmul[2](a, b, np.zeros((M, N), np.float32), t)


def test_a_point_is_the_work_over_the_bytes_and_over_the_time(run):
    flop, moved_bytes = 2 * M * N * K, 6 * 2 * 32 * K * 2 + M * N * 4
    assert roofline.point(run) == pytest.approx((flop / moved_bytes, flop / run.time_us / 1e6))
    assert roofline.point(run, "hbm").flop_per_byte > roofline.point(run).flop_per_byte


def test_the_bound_is_the_slower_of_cube_and_hbm():
    device = npulab.Device()
    assert roofline.peak_tflops(device) == pytest.approx(363.7, abs=0.1)
    assert roofline.bound_us(device, 4096 * 24 * 1850, 1) == pytest.approx(1)
    reached_bytes = device.hbm_tb_per_s * device.hbm_efficiency * 1e6
    assert roofline.bound_us(device, 1, reached_bytes) == pytest.approx(1)


def test_the_roofline_names_its_runs_and_its_roofs(run):
    shapes = roofline.plot({"mine": run}).shapes()
    assert all(word in shapes for word in ("mine", "L2, ", "HBM, ", "24 cubes"))
    assert "L2, " not in roofline.plot({"mine": run}, traffic="hbm").shapes()


def test_the_drawn_order_of_nz_is_that_of_memory():
    numbered = np.arange(6, dtype=np.float16).reshape(2, 3).repeat(16, 0).repeat(16, 1)
    drawn = [row * 3 + column for row, column in matrices.fractal_order("Nz", 2, 3)]
    assert to_nz(numbered).ravel()[::256].tolist() == drawn
    assert "Zn" in matrices.layouts().shapes()


def test_the_blocks_cover_c_and_account_for_every_load(run):
    blocks = matrices.blocks_of(run, (M, N))
    places = [(b.core, b.turn, b.row, b.column, b.rows, b.columns) for b in blocks]
    assert places == [(c, t, 32 * c, 32 * t, 32, 32) for c in range(2) for t in range(3)]
    assert sum(b.loaded_bytes for b in blocks) == views.measure(run).gm_read_bytes
    assert all(0 < b.start_us < b.end_us <= run.time_us for b in blocks)
    assert "core 1: 32 × 32 at 32, 64" in matrices.owners(run, (M, N)).shapes()
    assert (
        f"{views.measure(run).l2_hit_rate:.0%} hits"
        in matrices.l2_hits({"a": run}, (M, N)).shapes()
    )


def test_bad_input_is_named(run):
    with pytest.raises(ValueError, match="does not have the shape"):
        matrices.owners(run, (M, 2 * M * N))
    with pytest.raises(ValueError, match="stores to 'z'"):
        matrices.owners(run, (M, N), name="z")
    with pytest.raises(ValueError, match="at least one run"):
        roofline.plot({})
    with pytest.raises(ValueError, match="needs cube work"):
        roofline.point(npulab.Run(run.device))
