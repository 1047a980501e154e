"""What a learner waits for, lesson by lesson, in real JupyterLab under Chromium.

python -m benchmarks.speed.course [LESSON ...]

The memory figure needs Linux.
"""

from __future__ import annotations

import io
import os
import shutil
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median

from playwright.sync_api import Locator

from npulab.course import catalog, evaluate
from npulab.course.material import installed_course
from npulab.course.testing import load_answer
from scripts import browser

ROUNDS = 3
# From the first input event to the frame after the new picture is in the page.
STOPWATCH = """widget => {
    let pressed = null;
    widget.delays = [];
    for (const kind of ['keydown', 'change', 'click'])
        widget.addEventListener(kind, () => pressed ??= performance.now(), true);
    const draw = () => widget.querySelector('.npulab-output')?.dataset.draw;
    let shown = draw();
    new MutationObserver(() => {
        if (pressed === null || draw() == shown) return;
        const start = pressed;
        [pressed, shown] = [null, draw()];
        const stop = () => widget.delays.push(performance.now() - start);
        requestAnimationFrame(() => setTimeout(stop));
    }).observe(widget, {childList: true, subtree: true});
}"""
PEAK_KIB = f"""async () => {{
    const user_expressions = {{peak: "__import__('resource').getrusage(0).ru_maxrss"}};
    const kernel = {browser.PANEL}.sessionContext.session.kernel;
    const reply = await kernel.requestExecute({{code: '', user_expressions}}).done;
    return Number(reply.content.user_expressions.peak.data['text/plain']);
}}"""


def redraw_ms(shown: browser.NotebookPage, widget: Locator) -> float:
    """The median over moves of each control: sliders go one step from the default, and back."""
    widget.scroll_into_view_if_needed()
    widget.evaluate(STOPWATCH)
    for control in shown.controls(widget):
        default = control.get_attribute("aria-valuenow")
        for _ in range(2 * ROUNDS):
            now = control.get_attribute("aria-valuenow")
            back = "ArrowLeft" if default and now and float(now) > float(default) else "ArrowRight"
            shown.move(widget, control, "" if now == default else back)
            shown.page.wait_for_timeout(100)
    return median(widget.evaluate("widget => widget.delays"))


def slowest_check_s(lesson: str) -> float:
    seconds = []
    for exercise in catalog.exercises_of(lesson):
        with redirect_stdout(io.StringIO()):  # a solution's own prints stay out of the table
            answer, start = load_answer(exercise.id), time.perf_counter()
            evaluate(exercise, answer)
        seconds.append(time.perf_counter() - start)
    return max(seconds)


def run_all(lab: browser.Lab, notebook: Path) -> tuple[float, float, str]:
    """Its seconds, its kernel's peak in MB, and each widget's redraw in ms."""
    shutil.rmtree(os.environ["NPULAB_CACHE"], ignore_errors=True)  # as on Binder, nothing is built
    with lab.open(f"{notebook.parent.name}/{notebook.name}") as shown:
        start = time.perf_counter()
        shown.run_all()
        seconds = time.perf_counter() - start
        redraws = ", ".join(f"{redraw_ms(shown, each):.0f}" for each in shown.widgets())
        return seconds, shown.page.evaluate(PEAK_KIB) * 1024 / 1e6, redraws


def main() -> None:
    course = installed_course()
    lessons, solutions = course.lessons(), course.lessons("solutions")
    os.environ["NPULAB_CACHE"] = tempfile.mkdtemp()
    with browser.jupyterlab([course.root / "notebooks", course.root / "solutions"]) as lab:
        print("| Lesson | Run All, s | Peak, MB | Each widget's redraw, ms |\n|---|--:|--:|--:|")
        for lesson in filter(lessons.__contains__, sys.argv[1:] or lessons):
            seconds, peak_mb, redraws = run_all(lab, lessons[lesson])
            print(f"| {lesson} | {seconds:.1f} | {peak_mb:.0f} | {redraws} |", flush=True)
        print("\n| Solution | Run All, s | Peak, MB | Slowest check, s |\n|---|--:|--:|--:|")
        for lesson in filter(solutions.__contains__, sys.argv[1:] or solutions):
            seconds, peak_mb, _ = run_all(lab, solutions[lesson])
            figures = f"{seconds:.1f} | {peak_mb:.0f} | {slowest_check_s(lesson):.2f}"
            print(f"| {lesson} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
