"""Running a function over many values, with a progress bar once that takes a while."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import product
from typing import Any

from npulab.runtime import KernelError

QUIET_SECONDS = 2.0
Report = Callable[[str], None]  # takes the bar's markup, or "" to take it away

# A widget puts its own status line here, as it has no cell to write to.
progress_sink: ContextVar[Report | None] = ContextVar("progress_sink", default=None)


def sweep(
    fn: Callable[..., Any],
    values: Iterable[Any],
    columns: Iterable[Any] | None = None,
    *,
    skip: str | None = None,
) -> list[Any]:
    """`[fn(value) for value in values]`; with `columns`, rows of `fn(value, column)`.

    Where `fn` raises a KernelError of the kind `skip`, such as "capacity", the result is None,
    which charts draw as a gap.
    """
    axes = [list(values)] if columns is None else [list(values), list(columns)]
    cases = list(product(*axes))
    results: list[Any] = []
    began = time.monotonic()
    with _progress() as report:
        next_report = began + QUIET_SECONDS
        for case in cases:
            if time.monotonic() >= next_report:
                next_report = time.monotonic() + 0.2
                bar = f'<progress value="{len(results)}" max="{len(cases)}"></progress>'
                report(f"{bar} {len(results)} of {len(cases)} runs")
            try:
                results.append(fn(*case))
            except KernelError as error:
                if error.kind != skip:
                    raise
                results.append(None)
    if columns is None:
        return results
    width = len(axes[1])
    return [results[row * width : (row + 1) * width] for row in range(len(axes[0]))]


@contextmanager
def _progress() -> Iterator[Report]:
    report = progress_sink.get() or _cell_report()
    shown = False

    def remember(bar: str) -> None:
        nonlocal shown
        shown = True
        report(bar)

    token = progress_sink.set(lambda bar: None)  # a sweep inside this one stays quiet
    try:
        yield remember
    finally:
        progress_sink.reset(token)
        if shown:
            report("")


def _cell_report() -> Report:
    from IPython import get_ipython
    from IPython.display import display

    if getattr(get_ipython(), "kernel", None) is None:
        return lambda bar: None
    # The output is made every time, starts empty and ends empty, so that a saved notebook does
    # not depend on how fast the machine was.
    handle = display({}, raw=True, display_id=True)
    return lambda bar: handle.update({"text/html": bar} if bar else {}, raw=True)
