"""Each kernel is built with one bottleneck. The diagnosis names it, and its mend pays."""

from functools import partial

import numpy as np
import pytest
from library.matmul.kernels import matmul, tiling
from views.kernels import run_chain, run_in_turn, run_multiply, run_stream

import npulab
from npulab import views

LONG = partial(run_stream, cores=8, n=65536, tile=8192)

# The bottleneck, the kernel, words of the suggested mend, and the kernel after that mend.
CASES = {
    "scalar": (
        "scalar",
        partial(run_stream, n=1024, tile=256, how="elements"),
        "with vector instructions",
        partial(run_stream, n=1024, tile=256),
    ),
    "copy, with bandwidth to spare": (
        "copy",
        partial(run_stream, cores=2, n=2**19, tile=8192),
        "more cores",
        partial(run_stream, cores=8, n=2**17, tile=8192),
    ),
    "copy, at full bandwidth": (
        "copy",
        partial(run_stream, cores=48, n=2**17, tile=16384),
        "fewer bytes",
        partial(run_stream, cores=48, n=2**16, tile=16384),
    ),
    "vector": ("vector", partial(LONG, steps=20), "less vector work", partial(LONG, steps=10)),
    "cube": (
        "cube",
        partial(run_multiply, cores=2, steps=64, reload=True),
        "more of the 24 cube cores",
        partial(run_multiply, cores=4, steps=32, reload=True),
    ),
    "copy, into L1": (
        "copy",
        partial(run_multiply, cores=24, reload=True),
        "one operand kept in L1",
        partial(run_multiply, cores=24),
    ),
    "no overlap": (
        "no overlap",
        partial(LONG, steps=8, buffers=1),
        "`in_queue` and `out_queue` two buffers",
        partial(LONG, steps=8),
    ),
    "no overlap, behind a full load lane": (
        "no overlap",
        partial(LONG, tile=2048, buffers=1),
        "two buffers",
        partial(LONG, tile=2048),
    ),
    "no overlap, by a barrier": (
        "no overlap",
        partial(LONG, steps=8, how="barrier"),
        "Remove the barrier",
        partial(LONG, steps=8),
    ),
    "no overlap, in one tile": (
        "no overlap",
        partial(LONG, n=32768, tile=32768, steps=8, buffers=1),
        "more tiles",
        partial(LONG, n=32768, steps=8),
    ),
    "tiny transfers": (
        "tiny transfers",
        partial(run_stream, n=16384, tile=256, buffers=1),
        "larger tiles",
        partial(run_stream, n=16384, tile=8192, buffers=1),
    ),
    "scalar, by its queues": (
        "scalar",
        partial(run_stream, n=16384, tile=64),
        "larger tiles",
        partial(run_stream, n=16384, tile=8192),
    ),
    "bank conflicts": ("bank conflicts", partial(LONG, how="strided"), "block stride", LONG),
    "imbalance": (
        "imbalance",
        partial(LONG, n=32768, extra=8 * 32768),
        "evenly",
        LONG,
    ),
    "idle cores": (
        "idle cores",
        partial(LONG, n=0, extra=8 * 65536),
        "as many parts as there are cores",
        LONG,
    ),
    "launch overhead": (
        "launch overhead",
        partial(run_chain, 3),
        "Fuse",
        partial(run_chain, 1, steps=3),
    ),
}


def timed(launch):
    with npulab.simulate(timing_only=True) as run:
        launch()
    return run


@pytest.mark.parametrize("case", CASES)
def test_the_bottleneck_is_named_and_its_mend_pays(case):
    bottleneck, slow, words, mended = CASES[case]
    run = timed(slow)
    found = views.diagnose(run)
    assert found.bottleneck == bottleneck
    assert words in found.mend
    assert found.evidence
    assert found.verdict.count(". ") == 0
    assert timed(mended).cycles < 0.9 * run.cycles


def test_one_buffer_is_not_blamed_where_bandwidth_leaves_nothing_to_gain():
    one, two = (timed(partial(run_stream, 48, 2**18, 16384, buffers)) for buffers in (1, 2))
    assert one.cycles < 1.1 * two.cycles
    assert views.diagnose(one).bottleneck == "copy"
    assert "HBM's bandwidth" in views.diagnose(one).verdict


def test_the_evidence_quotes_the_line_at_fault():
    found = views.diagnose(timed(partial(LONG, how="strided")))
    assert found.pipe == "V"
    assert "strides)" in found.evidence[-1]


def test_few_cores_come_second_to_a_fault_inside_the_core():
    found = views.diagnose(timed(partial(LONG, cores=1, steps=8, buffers=1)))
    assert [found.bottleneck, *(other.bottleneck for other in found.also)] == [
        "no overlap",
        "idle cores",
    ]


def test_cube_and_vector_cores_that_take_turns_are_sent_to_their_lesson():
    found = views.diagnose(run_in_turn())
    assert (found.bottleneck, found.lesson) == ("no overlap", "11_cube_fusion")


def test_the_mend_for_the_library_matmul_names_fields_of_its_tiling():
    a, c = np.zeros((512, 512), np.float16), np.zeros((512, 512), np.float32)
    doubled = {"depth_a1": 2, "depth_b1": 2}
    slow, mended = (
        timed(partial(matmul[1], a, a.copy(), c, tiling(512, 512, 512, (128, 128, 128), **fields)))
        for fields in ({}, doubled)
    )
    assert all(f"`{field}`" in views.diagnose(slow).mend for field in doubled)
    assert mended.cycles < 0.9 * slow.cycles


def test_a_run_without_a_launch_has_no_bottleneck():
    assert views.diagnose(timed(lambda: None)).bottleneck == "none"


def test_a_kernel_with_no_instruction_gets_a_verdict():
    @npulab.asc.jit
    def idle():
        pass

    assert views.diagnose(idle[8]()).bottleneck == "launch overhead"
