"""The puzzles on tiles."""

import numpy as np

from npulab.course import rules
from npulab.course.exercises.puzzles import puzzle

NO_BARRIER = rules.avoids("pipe_barrier")

COPY = puzzle(
    np.copy,
    [(16,)],
    id="01p.1",
    title="A copy",
    answer="copy",
    hints=(
        "The values have reached UB. Which call takes them back to GM?",
        "It is the same call as the load. Its destination comes first.",
        "`asc.data_copy(z_gm, tile, 16)`",
    ),
)

OFFSET = puzzle(
    lambda x: x[8:24] + 10,
    [(32,)],
    depends="k->i",
    id="01p.2",
    title="An offset",
    answer="middle",
    hints=(
        "A tensor can start further on, as an array can: `x_gm[k:]`.",
        "Load 16 elements from element 8 on. Let the load finish before the vector unit starts.",
        "`asc.data_copy(tile, x_gm[8:], 16)`, `wait()`, `asc.adds(tile, tile, 10.0, 16)`.",
    ),
)

LOOP = puzzle(
    lambda x: 2 * x,
    [(32,)],
    [(16,)],
    [(112,)],
    ub_bytes=64,
    id="01p.3",
    title="A loop of tiles",
    answer="double",
    hints=(
        "Each turn loads 16 elements, doubles them and stores them. Where does turn `i` start?",
        "Both `x_gm` and `z_gm` need the offset `i * 16`. The tile in UB needs none.",
        "Put `wait()` after each of the three steps. Without the last, the next load overwrites "
        "a tile that is still being stored.",
    ),
)

QUEUE = puzzle(
    lambda x: x * x,
    [(32,)],
    [(16,)],
    [(80,)],
    ub_bytes=128,
    limits=[NO_BARRIER],
    id="01p.4",
    title="A queue",
    answer="square",
    hints=(
        "The vector unit reads a tile of `x_queue`, and fills a tile of `z_queue`.",
        "The stage that reads a buffer calls `deque` and `free_tensor`. The stage that fills one "
        "calls `alloc_tensor` and `enque`.",
        "Take `x_queue.deque(asc.float32)` and `z_queue.alloc_tensor(asc.float32)`, and `asc.mul` "
        "the first by itself into the second. Then enque the second, and free the first.",
    ),
)

SHARES = puzzle(
    np.subtract,
    [(32,), (32,)],
    [(96,), (96,)],
    [(256,), (256,)],
    shown=lambda shapes: [3.0 * np.arange(32) + 40, np.arange(32.0)],
    limits=[rules.min_cores(4), rules.max_cores(4)],
    id="01p.5",
    title="A share for each core",
    answer="difference",
    hints=(
        "Write a kernel under `@asc.jit`, and a host function that makes `z`, launches the kernel "
        "with `[4]` and returns `z`. Puzzle 2 has both.",
        "All four cores run the same code. Each has `n // 4` elements, from "
        "`asc.get_block_idx()` times that on.",
        "Give each input a tile of `share` floats. Load both from `start` on, wait, "
        "`asc.sub(a, a, b, share)`, wait, and store from `start` on.",
    ),
)

UPSIDE_DOWN = puzzle(
    lambda x: np.maximum(x, 0)[::-1],
    [(2, 16)],
    [(6, 16)],
    [(16, 16)],
    shown=lambda shapes: [np.arange(-6.0, 26).reshape(2, 16)],
    ub_bytes=128,
    limits=[NO_BARRIER, rules.min_cores(2)],
    depends="kj->ij",
    id="01p.6",
    title="Upside down",
    answer="upside_down",
    hints=(
        "Start from puzzle 4, with a row as the tile. Pass the number of rows to the kernel.",
        "With two cores, each has `rows // 2` rows. Row `row` of `x` becomes row "
        "`rows - 1 - row` of `z`.",
        "In turn `i`, take `row = asc.get_block_idx() * (rows // 2) + i`. Load from "
        "`x_gm[row * 16:]`, and store to `z_gm[(rows - 1 - row) * 16:]`.",
    ),
)
