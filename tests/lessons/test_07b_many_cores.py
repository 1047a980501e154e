"""Lesson 07b's claims."""

import numpy as np
import pytest

from npulab import views
from npulab.machine import timeline


def test_streaming_is_wrong_and_two_passes_are_right(lesson):
    assert np.linalg.norm(lesson.streamed) > 2
    wide = lesson.long_x.astype(np.float64)
    np.testing.assert_allclose(lesson.long_z, wide / np.linalg.norm(wide), rtol=1e-6)
    assert all(finding.severity != "error" for finding in lesson.long_run.findings)


def test_the_ascend_c_kernel_has_the_bytes_of_python(lesson):
    assert lesson.from_cpp.tobytes() == lesson.long_z.tobytes()
    assert {f.kind for f in lesson.cpp_run.findings} == {f.kind for f in lesson.long_run.findings}


def test_the_first_core_waits_longest_and_the_second_pass_hits_l2(lesson):
    def waited(core):
        stalls = timeline.stalls(core)
        return sum(s.end - s.start for s in stalls if s.reason == "cross-core")

    first, *_, last = lesson.long_run.launches[0].cores
    assert waited(first) > 2 * waited(last)
    assert views.measure(lesson.long_run).l2_hit_rate == pytest.approx(0.5, abs=0.02)


def test_doubling_the_cores_nearly_halves_the_time_only_at_first(lesson):
    two, four, sixteen = (lesson.run_long(cores)[1].cycles for cores in (2, 4, 16))
    assert two / four > 1.8 and sixteen / lesson.long_run.cycles < 1.4


def test_one_newton_step_squares_the_error_and_two_reach_the_limit(lesson):
    errors = {name: error for name, error, _ in lesson.roots}
    assert errors["estimate"] == pytest.approx(3e-3, rel=0.2)
    assert errors["one_step"] == pytest.approx(1.5 * errors["estimate"] ** 2, rel=0.05)
    assert errors["two_steps"] < 2e-7


def test_sqrt_and_div_beats_a_newton_step_on_both_counts(lesson):
    estimate, one_step, _, sqrt_and_div = lesson.roots
    assert sqrt_and_div[1] < one_step[1]
    assert estimate[2] < sqrt_and_div[2] < one_step[2]
