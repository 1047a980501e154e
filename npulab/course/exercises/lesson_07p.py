"""The puzzles on rows: reductions, broadcast and stable arithmetic."""

import numpy as np

from npulab.course import Close, rules
from npulab.course.exercises.puzzles import puzzle

NO_SCALARS = rules.avoids("get_value")
CLOSE = Close(rtol=1e-5)

ROW_SUM = puzzle(
    lambda x: x.sum(axis=1),
    [(8, 16)],
    drawn=(1, 50),
    judge=CLOSE,
    limits=[rules.max_instructions("V", 1)],
    depends="ik->i",
    id="07p.1",
    title="A sum for each row",
    answer="row_sums",
    hints=(
        "`whole_reduce_sum` gives one sum for each repeat. Let each repeat be a row.",
        "After the two tensors it takes the mask, the repeats and three strides. The results lie "
        "side by side, and so do a row's blocks. Rows lie two blocks apart.",
        "`asc.whole_reduce_sum(sums, tile, 16, 8, 1, 1, 2)`",
    ),
)

ROW_MAX = puzzle(
    lambda x: x - x.max(axis=1, keepdims=True),
    [(8, 8)],
    shown=lambda shapes: [np.arange(64.0).reshape(8, 8) * 37 % 64],
    limits=[NO_SCALARS, rules.max_instructions("V", 3)],
    depends="ik->ij",
    id="07p.2",
    title="Down from the largest",
    answer="below_max",
    hints=(
        "Each row is one block. Reduce each block to one value, and then spread each value over "
        "a block again.",
        "`block_reduce_max` has the arguments of `block_reduce_sum`: repeats, mask and three "
        "strides. One repeat of `brcb` turns 8 values into 8 blocks.",
        "`asc.block_reduce_max(tops, tile, 1, 64, 1, 1, 8)`, then "
        "`asc.brcb(wide, tops, 1, asc.BrcbRepeatParams())`, then subtract `wide`.",
    ),
)

SIGMOID = puzzle(
    lambda x: 1 / (1 + np.exp(-x)),
    [(64,)],
    shown=lambda shapes: [np.arange(-32, 32) / 8],
    drawn=(-120, 120),
    judge=Close(rtol=1e-5, atol=1e-37),
    limits=[NO_SCALARS, rules.uses("select")],
    id="07p.3",
    title="Compare and select",
    answer="sigmoid",
    hints=(
        "The denominator is `1 + t` on both sides of 0. Only the numerator differs.",
        "A compare writes one bit for each element. `select` takes its first source where the bit "
        "is 1, and its second, here the number 1.0, where it is 0.",
        "`asc.compare_scalar(bits, tile, 0.0, asc.CMPMODE.LT, 64)`, and "
        "`asc.select(tile, bits, t, 1.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)`. Then add 1 to "
        "`t`, and divide.",
    ),
)

NEWTON = puzzle(
    lambda x: 1 / np.sqrt(x),
    [(16,)],
    drawn=(0.01, 1000),
    judge=Close(rtol=5e-5),
    limits=[NO_SCALARS, rules.avoids("sqrt", "div", "exp")],
    id="07p.4",
    title="Newton's step",
    answer="inverse_root",
    hints=(
        "Work the bracket out from the inside, one instruction for each operation.",
        "Keep `y` until the end, and build the bracket in `work`. To subtract from 1.5, multiply "
        "by −0.5 and add 1.5.",
        "`work = tile * y`, `work *= y`, `work *= -0.5`, `work += 1.5`, `y *= work`: three "
        "`asc.mul`, one `asc.muls` and one `asc.adds`.",
    ),
)

SHARES = puzzle(
    lambda x: x / x.sum(axis=1, keepdims=True),
    [(8, 16)],
    drawn=(1, 50),
    judge=CLOSE,
    limits=[NO_SCALARS, rules.max_instructions("V", 3)],
    depends="ik->ij",
    id="07p.5",
    title="Each element's share",
    answer="row_shares",
    hints=(
        "Puzzle 1 gives the eight sums, and puzzle 2 spreads each over one block. But here a row "
        "is two blocks.",
        "Divide with one repeat for each row. Both blocks of a row need the same block of sums, "
        "and the next row needs the next block.",
        "`asc.div(tile, tile, wide, 16, 8, strides)`, with `src1_blk_stride=0`, "
        "`src1_rep_stride=1`, and a repeat stride of 2 for the other two.",
    ),
)

ACROSS = puzzle(
    lambda x: x / np.sqrt((x * x).sum()),
    [(32,)],
    [(64,)],
    [(256,)],
    judge=CLOSE,
    limits=[
        rules.min_cores(2),
        rules.max_cores(2),
        rules.uses("sync_all"),
        rules.max_gm_bytes(2 * 256 * 4 + 512),  # the longest x in and out, and the workspace
    ],
    depends="k->i",
    id="07p.6",
    title="A sum across cores",
    answer="unit_length",
    hints=(
        "The workspace is `np.empty(16, np.float32)`. The kernel has two halves: up to the core's "
        "own sum, and from the sum of both on.",
        "Each core stores the sum of its squares in its own block, with the rest of that block 0. "
        "After `asc.sync_all()`, each loads both blocks and sums them.",
        "Mark the kernel `@asc.jit(kernel_type=asc.KernelType.MIX_AIV_1_0)`. After the second "
        "`reduce_sum`, take `asc.sqrt` of one element, and `asc.muls` the share by "
        "`1.0 / total.get_value(0)`.",
    ),
)
