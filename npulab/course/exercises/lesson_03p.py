"""The puzzles on tails, masks and strides."""

import numpy as np

from npulab.course import rules
from npulab.course.exercises.puzzles import puzzle

ONE_LOAD, ONE_VECTOR = rules.max_instructions("MTE2", 1), rules.max_instructions("V", 1)

TAIL = puzzle(
    lambda x: x + 1,
    [(21,)],
    [(16,)],
    [(17,)],
    [(31,)],
    id="03p.1",
    title="A tail",
    answer="plus_one",
    hints=(
        "`data_copy` would round `n` down to whole blocks. Which copy counts in bytes?",
        "The load shows the call. A store takes the same bursts, and no padding.",
        "`asc.data_copy_pad(z_gm, tile, whole)`",
    ),
)

PADDING = puzzle(
    lambda x: np.pad(x, ((0, 0), (0, 3))),
    [(4, 5)],
    limits=[ONE_LOAD, rules.max_instructions("V", 0)],
    depends="ik->ij",
    id="03p.2",
    title="Padding",
    answer="padded_rows",
    hints=(
        "Each burst starts a new block in UB. How many bursts are there, and of how many bytes?",
        "Four bursts of 20 B leave three floats of each block over. Ask the copy to fill them.",
        "Take `asc.DataCopyExtParams(block_count=4, block_len=20)`, and "
        "`asc.DataCopyPadExtParams(asc.float32, is_pad=True, right_padding=3, padding_value=0)`.",
    ),
)

GAPS = puzzle(
    lambda x: x[:, 3:11],
    [(3, 12)],
    limits=[ONE_LOAD],
    depends="ik->ij",
    id="03p.3",
    title="Gaps in a copy",
    answer="columns",
    hints=(
        "Each row gives one burst. Where does the first start, and what lies between two?",
        "On the GM side, a stride is the gap from the end of one burst to the start of the next, "
        "in bytes.",
        "From `x_gm[3:]`, take 3 bursts of 32 B with `src_stride=16`: the gap is 4 floats.",
    ),
)

MASK = puzzle(
    lambda x: np.hstack([-x[:, :5], x[:, 5:]]),
    [(2, 16)],
    [(4, 16)],
    [(15, 16)],
    limits=[ONE_VECTOR],
    id="03p.4",
    title="A mask and a repeat stride",
    answer="negate_left",
    hints=(
        "Let each repeat do one row. The mask says how many of its lanes work.",
        "A repeat stride is the distance from one repeat's start to the next, in blocks of 32 B. "
        "How many blocks is a row?",
        "`asc.muls(tile, tile, -1.0, 5, rows, strides)`, where `strides` is "
        "`asc.UnaryRepeatParams(dst_rep_stride=2, src_rep_stride=2)`.",
    ),
)

HALVES = puzzle(
    lambda x: x[:, :8] + x[:, 8:],
    [(2, 16)],
    [(5, 16)],
    [(8, 16)],
    limits=[ONE_LOAD, ONE_VECTOR],
    depends="ik->ij",
    id="03p.5",
    title="Every other block",
    answer="add_halves",
    hints=(
        "In UB, the left halves are blocks 0, 2, 4 and so on. The right ones start at `tile[8:]`.",
        "One repeat takes up to eight blocks from each operand. A block stride says how far apart "
        "they lie.",
        "`asc.add(sums, tile, tile[8:], rows * 8, 1, strides)`, with `src0_blk_stride=2` and "
        "`src1_blk_stride=2` in a `BinaryRepeatParams`.",
    ),
)

BIAS = puzzle(
    np.add,
    [(3, 12), (12,)],
    [(2, 12), (12,)],
    [(20, 12), (12,)],
    limits=[rules.max_instructions("MTE2", 2), ONE_VECTOR],
    depends="ij,j->ij",
    id="03p.6",
    title="A stride of 0",
    answer="add_bias",
    hints=(
        "A row is 48 B, and a repeat has to start on a block. Load each row as a burst of its "
        "own, so that rows lie two blocks apart in UB.",
        "Let each repeat do one row, with a mask of 12. The bias has to stay where it is from one "
        "repeat to the next.",
        "Use `asc.BinaryRepeatParams(dst_rep_stride=2, src0_rep_stride=2, src1_rep_stride=0)`. "
        "Store with the same bursts as you loaded.",
    ),
)
