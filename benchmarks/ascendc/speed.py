"""What C++ costs a learner: from an edit to its picture, and a launch beside the Python kernel's.

    python benchmarks/ascendc/speed.py

Both kernels are lesson 01's. Set $CXX to try another compiler.
"""

from __future__ import annotations

import statistics
import time
import uuid
from collections.abc import Callable
from functools import partial

import numpy as np

from npulab import views
from npulab.ascendc import build
from npulab.course.authoring.notebooks import code_cells, read
from npulab.course.material import installed_course
from npulab.course.testing import load_lesson
from npulab.tools import cells


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    build.warm()
    lesson = vars(load_lesson("01"))
    sources = (cell.source for cell in code_cells(read(installed_course().find("01"))))
    cell = next(source for source in sources if cells.CPP_CELL.match(source))

    def launch(kernel: str, n: int, tile: int) -> Callable[[], object]:
        x = np.ones(n, np.float16)
        return partial(lesson[kernel][8], x, x + 1, np.empty_like(x), n, tile)

    def edit_and_draw() -> None:
        cells.run_cell(f"{cell}\n// {uuid.uuid4()}", lesson)
        views.summary_bundle(launch("add_custom", 16384, 256)())

    edits = [seconds(edit_and_draw) for _ in range(7)]
    print(f"{' '.join(build.compiler())}: edit to picture {statistics.median(edits):.2f} s")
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
