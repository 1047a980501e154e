"""What C++ costs a learner: from a cell to its picture, and a launch beside the Python kernel's.

    python benchmarks/ascendc/speed.py

Both kernels are lesson 01's.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial

import numpy as np

from npulab import views
from npulab.course.authoring.notebooks import code_cells, read
from npulab.course.material import installed_course
from npulab.course.testing import load_lesson
from npulab.tools import cells

FIRST = """
import sys, time
import numpy as np
from npulab import views
from npulab.tools import cells
start, x = time.perf_counter(), np.ones(16384, np.float16)
kernel = cells.run_cells([sys.argv[1]])["add_custom"]
views.summary_bundle(kernel[8](x, x + 1, np.empty_like(x), x.size, 256))
print(time.perf_counter() - start)
"""


def first_picture_s(cell: str) -> float:
    """In a new process, with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"NPULAB_CACHE": cache}
        return float(subprocess.check_output([sys.executable, "-c", FIRST, cell], env=settings))


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    lesson = vars(load_lesson("01"))
    sources = (cell.source for cell in code_cells(read(installed_course().find("01"))))
    cell = next(source for source in sources if cells.CPP_CELL.match(source))

    def launch(kernel: str, n: int, tile: int) -> Callable[[], object]:
        x = np.ones(n, np.float16)
        return partial(lesson[kernel][8], x, x + 1, np.empty_like(x), n, tile)

    def edit_and_draw() -> None:
        cells.run_cell(f"{cell}\nconstexpr int edit_{uuid.uuid4().hex} = 0;", lesson)
        views.summary_bundle(launch("add_custom", 16384, 256)())

    edits = [seconds(edit_and_draw) for _ in range(7)]
    first_s = statistics.median(first_picture_s(cell) for _ in range(3))
    edit_s = statistics.median(edits)
    print(f"To a picture: from an empty cache {first_s:.1f} s, after an edit {edit_s:.2f} s")
    for n, tile in ((16384, 256), (2**20, 2048)):
        jobs = [launch(kernel, n, tile) for kernel in ("add_custom", "add_kernel")]
        times = [[seconds(job) for job in jobs] for _ in range(31)]
        cpp, python = (statistics.median(column) for column in zip(*times, strict=True))
        print(
            f"{n:,} elements in tiles of {tile:,}: C++ {cpp * 1e3:.1f} ms, Python "
            f"{python * 1e3:.1f} ms, ratio {cpp / python:.2f}"
        )


if __name__ == "__main__":
    main()
