"""The puzzles on fractals: the cube's layouts and its instructions."""

from functools import partial
from typing import Any

import numpy as np

from npulab.course import Close, rules
from npulab.course.exercises.puzzles import Shapes, counting, puzzle
from npulab.language import _
from npulab.runtime import Run

SQUARES = [(16, 16), (16, 16)]


def centred(shapes: Shapes) -> list[Any]:
    """Distinct values of both signs, which fp16 holds exactly."""
    return [(each - each.mean() + place / 4) / 16 for place, each in enumerate(counting(shapes))]


def by_matmul(run: Run) -> str | None:
    buffers = (buffer for core in run.launches[0].cores for buffer in core.buffers)
    if any(buffer.owner.startswith("Matmul ") for buffer in buffers):
        return None
    return _("The exercise asks for {op}, and it has none.").format(op="Matmul")


product = partial(puzzle, shown=centred, drawn=(-2, 2), dtype=np.float16, judge=Close(1e-5, 1e-4))

MMAD = product(
    np.matmul,
    SQUARES,
    depends="ik,kj->ij",
    id="08p.1",
    title="One mmad",
    answer="product",
    hints=(
        "`asc.mmad` takes the result, the left operand, the right operand, and an `MmadParams`.",
        "All three sizes are 16. L0C holds garbage, so the product has to replace it.",
        "`asc.MmadParams(m=16, n=16, k=16, unit_flag=0, cmatrix_source=False, "
        "cmatrix_init_val=True)`",
    ),
)

TRANSPOSED = product(
    lambda a, b: a.T @ b.T,
    SQUARES,
    depends="ki,jk->ij",
    id="08p.2",
    title="A transposed load",
    answer="both_turned",
    hints=(
        "L0A holds the left operand row by row. L0B holds the right operand column by column.",
        "The rows of `a.T` are the columns of `a`. And the columns of `b.T` are the rows of `b`, "
        "just as they lie in L1.",
        "Load `a` with `if_transpose=True`, and `b` without: the other way round from puzzle 1.",
    ),
)

FIXPIPE = product(
    lambda a, b: np.maximum(a @ b, 0),
    SQUARES,
    result=np.float16,
    judge=Close(1e-3, 1e-4),
    depends="ik,kj->ij",
    id="08p.3",
    title="On the way out",
    answer="relu_of_product",
    hints=(
        "Fixpipe can do both while it stores. Start from its parameters in puzzle 1.",
        "Two more fields are needed: `relu_en` and `quant_pre`.",
        "Add `relu_en=True` and `quant_pre=asc.QuantModes.F322F16`.",
    ),
)

ND_TO_NZ = product(
    lambda a, b: a @ b.T,
    [(8, 32), (8, 32)],
    limits=[rules.max_instructions("MTE2", 2)],
    depends="ik,jk->ij",
    id="08p.4",
    title="From ND to Nz",
    answer="wide_product",
    hints=(
        "Both matrices have the same shape, so one `Nd2NzParams` serves both copies. `n_value` "
        "counts rows, and `d_value` columns.",
        "`src_d_value` is the pitch of the rows in GM. `dst_nz_c0_stride` is the distance between "
        "two strips of 16 columns in L1, in rows: each strip is a whole fractal high.",
        "`nd_num=1, n_value=8, d_value=32, src_nd_matrix_stride=0, src_d_value=32, "
        "dst_nz_c0_stride=16, dst_nz_n_stride=1, dst_nz_matrix_stride=0`",
    ),
)

ALONG_K = product(
    lambda a, b, p, q: a @ b + p @ q,
    SQUARES * 2,
    limits=[rules.max_instructions("FIX", 1)],
    depends="ik,kj,ik,kj->ij",
    id="08p.5",
    title="Adding up along K",
    answer="two_products",
    hints=(
        "Start from puzzle 1. Its loads and its `mmad` happen twice, and its `fixpipe` once.",
        "The first `mmad` replaces what L0C holds, and the second adds to it.",
        "Give the second `cmatrix_init_val=False`. Put `wait()` after the first, so that the next "
        "loads overwrite nothing that it still reads.",
    ),
)

HIGH_LEVEL = product(
    np.matmul,
    [(12, 14), (14, 10)],
    [(3, 50), (50, 5)],
    [(16, 7), (7, 16)],
    limits=[by_matmul],
    depends="ik,kj->ij",
    id="08p.6",
    title="The high-level Matmul",
    answer="any_product",
    hints=(
        "The kernel makes an `asc.adv.Matmul` of three `MatmulType`s, registers it, gives it A and "
        "B, and calls `iterate_all` and `end`. The lesson has one.",
        "Mark the kernel `@asc.jit(matmul_cube_only=True)`. Its last two arguments are a "
        "workspace and the tiling, an `asc.adv.TCubeTiling`.",
        "On the host: `c = np.empty((m, n), np.float32)`, then "
        "`kernel[1](a, b, c, np.zeros(32, np.uint8), plan(m, n, k))`.",
    ),
)
