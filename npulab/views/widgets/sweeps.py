"""Running a function over many values, with a progress bar once that takes a while."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from itertools import product
from types import SimpleNamespace
from typing import Any

from tqdm import tqdm

from npulab.runtime import KernelError

QUIET_SECONDS = 2.0
Sink = Callable[[str], object]  # takes the bar's text, or a blank to take it away

# A widget puts its own status line here, as it has no cell to write to.
progress_sink: ContextVar[Sink | None] = ContextVar("progress_sink", default=None)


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
    cases, status = list(product(*axes)), SimpleNamespace(write=progress_sink.get() or _cell_sink())
    token = progress_sink.set(lambda bar: None)  # a sweep inside this one stays quiet
    try:
        with tqdm(cases, file=status, delay=QUIET_SECONDS, leave=False, ascii=False) as progress:
            results = [_attempt(fn, case, skip) for case in progress]
    finally:
        progress_sink.reset(token)
    if columns is None:
        return results
    width = len(axes[1])
    return [results[row * width : (row + 1) * width] for row in range(len(axes[0]))]


def _attempt(fn: Callable[..., Any], case: tuple[Any, ...], skip: str | None) -> Any:
    try:
        return fn(*case)
    except KernelError as error:
        if error.kind != skip:
            raise
        return None


def _cell_sink() -> Sink:
    from IPython import get_ipython
    from IPython.display import display

    if getattr(get_ipython(), "kernel", None) is None:
        return lambda bar: None
    # The output is made every time, starts empty and ends empty, so that a saved notebook does
    # not depend on how fast the machine was. tqdm's own widget would stay in it.
    handle = display({}, raw=True, display_id=True)
    return lambda bar: handle.update({"text/plain": bar.strip()} if bar.strip() else {}, raw=True)
