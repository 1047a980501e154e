"""Turning whatever a lesson has in hand into something to show."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from npulab.runtime import Finding, KernelError, Run
from npulab.views import markup
from npulab.views.report import summary
from npulab.views.view import View


def stack(*things: object) -> View:
    """One view of pictures, tables, runs, findings, text and lists of them, top to bottom.

    Of a widget it takes the still picture.
    """
    return markup.Stack(_as_view(thing) for thing in things if thing is not None)


def _as_view(thing: object) -> View:
    if isinstance(thing, View):
        return thing
    if isinstance(thing, Run):
        return summary(thing)
    if isinstance(thing, Finding | KernelError):
        return markup.finding(thing)
    if isinstance(thing, str):
        return markup.text(thing)
    if isinstance(thing, list | tuple):
        return stack(*thing)
    if _is_live(thing):
        return thing.still  # type: ignore[attr-defined]
    if hasattr(thing, "_repr_html_") and (html := thing._repr_html_()):
        return markup.Html(html, str(thing))
    return markup.preformatted(str(thing))


def _is_live(thing: object) -> bool:
    return isinstance(getattr(thing, "still", None), View)


def show(*things: object) -> None:
    """Show things from the middle of a cell. Outside a notebook, print their text."""
    from IPython.display import display

    for live, group in groupby(things, _is_live):  # a widget needs an output of its own
        parts = list(group)
        display(*(parts if live else [stack(*parts)]))


@contextmanager
def expect_error(kind: str | None = None) -> Iterator[None]:
    """Show the finding that the block raises, with no traceback, and let the notebook go on.

    It is an error if the block raises none, or one of another kind, so that a lesson cannot
    claim a fault that the simulator does not find.
    """
    try:
        yield
    except KernelError as error:
        if kind not in (None, error.kind):
            raise
        show(markup.finding(error, expected=True))
    else:
        raise AssertionError(f"this cell expects {kind or 'an error'}, but the kernel ran cleanly")
