"""Lesson 01: its claims, and known-wrong answers to its exercises."""

import numpy as np
import pytest
from lessons.kit import assert_fails, marked, timed_cases

import npulab
from npulab import asc, views
from npulab.course.testing import load_answer
from npulab.machine.timeline import busy

LEFT_TO_NBVAL = ("plot",)


def test_the_loop_and_the_instruction_give_the_same_sums(lesson):
    expected = (lesson.x[0] + lesson.y[0]).tobytes()
    assert lesson.by_loop.tobytes() == lesson.by_vector.tobytes() == expected


def test_the_vector_instruction_gains_much_but_well_under_128_times(lesson):
    scalar, vector = lesson.scalar, lesson.vector
    assert 20 < scalar.pipe_time_us["S"] * scalar.device.clock_mhz / 2048 < 100
    assert vector.pipe_time_us["V"] < scalar.time_us / 1000
    assert 10 < scalar.cycles / vector.cycles < 64

    x, y = lesson.x[:2], lesson.y[:2]
    slow, fast = (lesson.add_whole[1](x, y, x.copy(), x.size, use) for use in (False, True))
    assert slow.cycles / fast.cycles > scalar.cycles / vector.cycles


def test_the_classic_case_equals_numpy_bit_for_bit(lesson):
    assert lesson.x.shape == (8, 2048)
    assert len(lesson.run.launches[0].cores) == 8
    assert lesson.z.tobytes() == (lesson.x + lesson.y).tobytes()


def test_no_correct_kernel_has_a_finding(lesson):
    for run in (lesson.scalar, lesson.vector, lesson.run, lesson.peek):
        assert run.findings == []


def test_tile_0_is_stored_while_tile_1_is_loaded(lesson):
    pipes = busy(lesson.run.launches[0].cores[0])
    assert len(pipes["MTE3"]) == 4
    store, load = pipes["MTE3"][0], pipes["MTE2"][2]
    assert (views.tile_of(store.record), views.tile_of(load.record)) == (0, 1)
    assert max(store.start, load.start) < min(store.end, load.end)


def test_larger_tiles_are_faster(lesson):
    x, y = lesson.x, lesson.y
    tiles = (128, 256, 512, 1024, 2048)
    cycles = [lesson.add_kernel[8](x, y, x.copy(), x.size, tile).cycles for tile in tiles]
    assert cycles == sorted(cycles, reverse=True)


def test_a_tile_longer_than_the_share_does_nothing_and_breaks_no_rule(lesson, capsys):
    z = np.zeros_like(lesson.x)
    assert lesson.add_kernel[16](lesson.x, lesson.y, z, z.size, 2048).findings == []
    assert not z.any()
    assert "add_kernel" in lesson.try_add(16, 2048).alt
    assert capsys.readouterr().out.splitlines()[-1].startswith("0 of 16,384 results")


def test_the_chip_would_copy_nothing_of_half_a_block(lesson):
    z = np.full(16, 7, np.float16)
    with npulab.simulate(strict=False):
        lesson.add_kernel[1](lesson.x, lesson.y, z, 16, 8)
    assert (z == 7).all()


def test_the_picture_has_four_instructions_on_each_of_two_cores(lesson):
    assert not lesson.traced.wrong.any()
    cores = lesson.traced.run.launches[0].cores
    assert [sum(bool(record.writes) for record in core.records) for core in cores] == [4, 4]


def test_the_second_block_shows_element_16(lesson, capsys):
    lesson.peek_kernel[2](np.arange(32, dtype=np.float32), 16)
    assert "[16.0, 17.0, 18.0, 19.0]" in capsys.readouterr().out.splitlines()[-1]


def test_run_time_integers_round_towards_zero(capsys):
    @asc.jit
    def halve(n: int):
        asc.printf("%d %d", n / 2, n // 2)

    halve[1](-7)
    assert capsys.readouterr().out == "-3 -3"


def test_cores_help_until_bandwidth_runs_out(lesson):
    time_us = dict(zip(lesson.core_counts, lesson.times_us, strict=True))
    assert time_us[1] / time_us[2] == pytest.approx(2, rel=0.03)
    assert time_us[16] > 1.15 * time_us[24]
    assert time_us[24] / time_us[48] == pytest.approx(1, rel=0.06)
    assert round(time_us[1] / time_us[48]) == 18
    chip = lesson.chip
    launch_us = chip.launch_us + chip.cold_start_us("vector") + chip.start_spread_us
    set_up_us = (chip.entry_cycles + chip.tpipe_cycles) / chip.clock_mhz
    assert time_us[48] - lesson.floor_us == pytest.approx(launch_us + set_up_us, rel=0.05)


def test_an_answer_worked_out_in_host_numpy_fails():
    def in_numpy(x, y):
        return (x - y) ** 2

    assert_fails("01.1", in_numpy, "right", "never its values")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on the noise
def test_numpy_fails_beside_a_real_launch_too():
    answer = load_answer("01.1", ("return z", "return np.square(np.asarray(x) - np.asarray(y))"))
    assert_fails("01.1", answer, "right", "host code made")


MUL = "asc.mul(z_tile, z_tile, z_tile, tile)"
ENQUE = "z_queue.enque(z_tile)"
SIZE = "tile * x.dtype.sizeof()"
TILE = "min(n // cores, 8192)"


@pytest.mark.parametrize(
    ("exercise", "edit", "mark", "reason"),
    [
        ("01.1", (MUL, "pass"), "right", "result["),
        ("01.1", ("y_queue.free_tensor(y_tile)", "pass"), "right", "deadlock"),
        ("01.1", (f"{MUL}\n        {ENQUE}", f"{ENQUE}\n        {MUL}"), "safe", "queue"),
        ("01.2", (SIZE, "tile"), "right", "out-of-bounds"),
        ("01.2", (SIZE, "tile * 2"), "right", "float32"),
        ("01.2", ("x_gm[i * tile :]", "x_gm[i:]"), "right", "result[512]"),
        ("01.3", (TILE, "min(n // cores, 512)"), "fast", "against a budget"),
        ("01.3", ("cores = 32", "cores = 48"), "right", "misaligned"),
        ("01.3", (TILE, "8192"), "right", "result["),
        ("01.3", (TILE, "n // cores"), "right", "n = 1,048,576: capacity"),
    ],
)
def test_a_known_wrong_answer_fails_for_its_reason(exercise, edit, mark, reason):
    assert_fails(exercise, load_answer(exercise, edit), mark, reason)


@pytest.mark.parametrize(("cores", "tile"), [(16, 16384), (32, 2048), (32, 16384)])
def test_other_sound_choices_meet_the_budget(cores, tile):
    answer = load_answer("01.3", ("cores = 32", f"cores = {cores}"), ("8192", str(tile)))
    assert marked("01.3", answer, timed_cases("01.3")).passed
