"""Lesson 06b's claims."""

import numpy as np
import pytest


def vector_work(run):
    return [r for r in run.launches[0].records() if r.writes and not r.op.startswith("data_copy")]


def test_the_block_sum_writes_the_most_and_is_the_quickest(lesson):
    assert [row[1:3] for row in lesson.sums] == [[512, 8], [64, 64], [1, 4096]]
    assert min(lesson.sums, key=lambda row: row[3])[0] == "each_block"
    for step, results, cycles in ((lesson.each_block, 512, 1), (lesson.each_repeat, 64, 7)):
        (record,) = vector_work(lesson.apply(step, lesson.ones, results)[1])
        assert record.cycles == 64 * cycles


def test_padding_gives_a_wrong_sum_and_then_nan(lesson):
    assert (lesson.padded[100], lesson.padded[112]) == (7, 7 * 13)
    assert np.isnan(lesson.padded[128])
    assert [finding.kind for finding in lesson.padded_run.findings] == ["uninitialized"]
    assert not lesson.apply(lesson.everything, lesson.seven, 1, 112)[1].findings


def exact_softmax(x):
    powers = np.exp(x.astype(float))
    return powers / powers.sum(axis=-1, keepdims=True)


def test_the_maximum_guards_the_softmax(lesson):
    assert np.isnan(lesson.guarded["plain_softmax"][0])
    np.testing.assert_allclose(lesson.guarded["softmax"], exact_softmax(lesson.scores), atol=1e-6)


@pytest.mark.parametrize("reduction", ["whole", "block"])
@pytest.mark.parametrize("stride", [0, 1])
def test_which_minimum_reaches_which_element(lesson, monkeypatch, reduction, stride):
    sessions, debug = [], lesson.npulab.debug

    def kept(*args, **options):
        sessions.append((args[1].reshape(4, 8), debug(*args, **options)))
        return sessions[0][1]

    monkeypatch.setattr(lesson.npulab, "debug", kept)
    lesson.show(reduction, stride)
    ((x, session),) = sessions
    least = {
        ("whole", 0): x.min(),
        ("whole", 1): [[x.min()], [np.nan], [np.nan], [np.nan]],
        ("block", 0): x[0].min(),
        ("block", 1): x.min(axis=1, keepdims=True),
    }
    np.testing.assert_array_equal(np.reshape(session.result, (4, 8)), x - least[reduction, stride])


def test_both_softmaxes_of_the_rows_are_right(lesson):
    for z, run in ((lesson.by_row, lesson.by_row_run), (lesson.at_once, lesson.at_once_run)):
        np.testing.assert_allclose(z, exact_softmax(lesson.matrix).ravel(), rtol=1e-5)
        assert not run.findings


def test_all_rows_at_once_leave_a_quarter_of_the_vector_time(lesson):
    slow, quick = lesson.by_row_run, lesson.at_once_run
    assert (len(vector_work(slow)), len(vector_work(quick))) == (80, 13)
    exp_cycles = sum(record.cycles for record in vector_work(slow) if record.op == "exp")
    assert exp_cycles < 0.2 * sum(record.cycles for record in vector_work(slow))
    assert quick.pipe_time_us["V"] / slow.pipe_time_us["V"] == pytest.approx(0.25, abs=0.04)


def test_the_scratch_holds_what_its_map_says(lesson):
    @lesson.asc.jit
    def scratch(z, x, work, rows: int):
        lesson.row_sum(work, x, rows)
        lesson.asc.adds(z, work, 0.0, 1168)

    work, _ = lesson.apply(scratch, np.ones(16 * 512, np.float32), 1168, 16)
    assert work.tolist() == [8] * 1024 + [64] * 128 + [512] * 16


def test_the_ascend_c_kernel_has_the_bytes_of_python(lesson):
    assert lesson.from_cpp.tobytes() == lesson.at_once.tobytes()
    assert not lesson.cpp_run.findings
