"""Living in Jupyter: errors and warnings as boxes, and widgets that outlive their kernel.

This module is also an extension of the Jupyter server, which `server.json` switches on.
"""

from __future__ import annotations

import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from npulab.machine.trace import Site
from npulab.runtime import Finding, KernelError
from npulab.runtime.sites import SIMULATOR_DIRS, own_place
from npulab.views import markup
from npulab.views.display import show
from npulab.views.style import ORANGE
from npulab.views.view import View, shown_findings

WIDGET_MIME = "application/vnd.jupyter.widget-view+json"
_STAND_IN = "npulab-stand-in"
_STOPPED = "The kernel behind this widget has stopped. Run the cells above it first."
WHEN_DEAD = markup.note("Run this cell again", _STOPPED, ORANGE, css_class="npulab-dead").html()

_warnings: list[Finding] = []  # of the cell that is running


def warn(findings: Iterable[Finding]) -> None:
    """Show a launch's warnings when its cell ends, unless the cell has shown them by then."""
    from IPython import get_ipython

    if not _warnings:
        shown_findings.clear()
    _warnings.extend(each for each in findings if each.severity == "warning")
    get_ipython().events.register("pre_run_cell", _forget_warnings)
    get_ipython().events.register("post_run_cell", _show_warnings)


def _forget_warnings(_cell: object) -> None:
    _warnings.clear()  # those of widgets, which run between cells


def _show_warnings(_result: object) -> None:
    output = "".join(shown_findings)
    shown = {(f.kind, f.site) for f in _warnings if markup.finding(f).html() in output}
    missed = [f for f in _warnings if (f.kind, f.site) not in shown]
    _warnings.clear()
    if missed:
        show(*markup.finding_boxes(missed, most=2))


@contextmanager
def hide_warnings(*kinds: str) -> Iterator[None]:
    """Keep the block's warnings of these kinds, or of all, in their runs and out of the cell."""
    first = len(_warnings)
    try:
        yield
    finally:
        _warnings[first:] = [each for each in _warnings[first:] if kinds and each.kind not in kinds]


def show_failure(error: BaseException) -> list[str]:
    """Show a finding or an interrupt in a box. Returns what IPython prints as its traceback."""
    if not vars(error).get("_shown"):  # IPython asks once to print, and once for its history
        vars(error)["_shown"] = True
        show(error if isinstance(error, KernelError) else _interrupted(error))
    if isinstance(error, KernelError):
        notes = getattr(error, "__notes__", [])
        return [f"KernelError: {error.kind} at {own_place(error.finding.site)}", *notes]
    return ["KeyboardInterrupt"]


def _interrupted(error: BaseException) -> View:
    frames = traceback.extract_tb(error.__traceback__)
    foreign = (*SIMULATOR_DIRS, sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
    quotes = [Site(*frame) for frame in frames if not frame.filename.startswith(foreign)][-3:]
    places = [f"{site.place}: {site.text}" for site in reversed(quotes)]
    where = "\n".join([*getattr(error, "__notes__", ()), *places])  # a note has a line of C++
    words = "The launch was stopped here, and its arrays are as they were before it."
    body = markup.Stack([markup.text(words), markup.preformatted(where)], gap_px=0)
    return markup.note("Interrupted", body, ORANGE, css_class="npulab-finding")


def run_this_cell(purpose: str) -> View:
    """What stands in for a widget where no kernel is behind it."""
    words = f"Run this cell, after those above it, {purpose}."
    return markup.note("Interactive", words, css_class=f"npulab-note {_STAND_IN}")


def drop_widgets(model: dict[str, Any], **_: object) -> None:
    """Leave only the stills of our widgets in a notebook that is being saved.

    A widget ends with its kernel. JupyterLab would still prefer it to the still beside it, and
    show "model not found".
    """
    if model.get("type") == "notebook":
        for cell in (model.get("content") or {}).get("cells", ()):
            for output in cell.get("outputs", ()):
                data = output.get("data", {})
                if _STAND_IN in "".join(data.get("text/html", "")):
                    data.pop(WIDGET_MIME, None)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    server.contents_manager.register_pre_save_hook(drop_widgets)
