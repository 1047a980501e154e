"""How long the live timeline takes to zoom, and the debugger to step, in 100,000 records.

Run `python -m benchmarks.views.zoom` in a checkout with the development tools and Chromium.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
from pathlib import Path

import nbformat

from scripts import browser

TARGET_MS = 100
CELL = f"""import sys
sys.path.insert(0, {str(Path(__file__).parents[2] / "tests")!r})
from npulab import views
from views.kernels import run_stream
run = run_stream(n=64 * 9100, tile=64)
assert sum(1 for _ in run.launches[0].records()) >= 100_000
views.live_timeline(run)"""
STEPPER = "import npulab\nnpulab.debug(run_stream, n=64 * 9100, tile=64).stepper()"
# From a click on Next, or from a key, to the frame after the one that shows the new picture.
ACT = """async (widget, key) => {
    const drawn = () => widget.querySelector(".npulab-output").dataset.draw;
    const before = drawn(), began = performance.now();
    const page = widget.querySelector(".npulab-frame > div");
    if (key) page.dispatchEvent(new KeyboardEvent("keydown", {key}));
    else widget.querySelectorAll("button")[1].click();
    do await new Promise(requestAnimationFrame); while (drawn() == before);
    await new Promise(requestAnimationFrame);
    return performance.now() - began;
}"""


def main() -> int:
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(
        cells=[*map(nbformat.v4.new_code_cell, (CELL, STEPPER))], metadata=kernel
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        nbformat.write(notebook, folder / "zoom.ipynb")
        with browser.jupyterlab([folder]) as lab, lab.open(f"{folder.name}/zoom.ipynb") as shown:
            shown.run_all()
            if shown.errors():
                raise RuntimeError(shown.errors())
            live, stepper = shown.widgets()
            stepper.locator(".npulab-output").scroll_into_view_if_needed()
            times_ms = [live.evaluate(ACT, key) for key in 2 * (12 * "+" + 12 * "-")]
            steps_ms = [stepper.evaluate(ACT, "") for _ in range(48)]
    print(f"48 steps: median {statistics.median(steps_ms):.0f} ms, slowest {max(steps_ms):.0f} ms")
    print(
        f"{len(times_ms)} zooms between the whole run and 1/4,096 of it: median "
        f"{statistics.median(times_ms):.0f} ms, slowest {max(times_ms):.0f} ms"
    )
    return max(times_ms + steps_ms) > TARGET_MS


if __name__ == "__main__":
    sys.exit(main())
