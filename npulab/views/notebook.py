"""Living in Jupyter: an error as a box, and a saved notebook without dead widgets.

This module is also an extension of the Jupyter server, which `server.json` switches on.
"""

from __future__ import annotations

import linecache
import sysconfig
import traceback
from typing import Any

from npulab.machine.trace import Site
from npulab.runtime import KernelError
from npulab.runtime.sites import SIMULATOR_DIRS
from npulab.views import markup
from npulab.views.display import show
from npulab.views.style import ORANGE
from npulab.views.view import View

WIDGET_MIME = "application/vnd.jupyter.widget-view+json"
_STAND_IN = "npulab-stand-in"


def show_failure(error: BaseException) -> list[str]:
    """Show a finding or an interrupt in a box. Returns what IPython prints as its traceback."""
    if not vars(error).get("_shown"):  # IPython asks once to print, and once for its history
        vars(error)["_shown"] = True
        show(error if isinstance(error, KernelError) else _interrupted(error))
    if isinstance(error, KernelError):
        notes = getattr(error, "__notes__", [])
        return [f"KernelError: {error.kind} at {error.finding.site.place}", *notes]
    return ["KeyboardInterrupt"]


def _interrupted(error: BaseException) -> View:
    frames = traceback.walk_tb(error.__traceback__)
    foreign = (*SIMULATOR_DIRS, sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
    own = [frame for frame in frames if not frame[0].f_code.co_filename.startswith(foreign)]
    sites = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in own[-3:]]
    quotes = [Site(*site, linecache.getline(*site[:2]).strip()) for site in sites]
    where = "\n".join(f"{site.place}: {site.text}" for site in reversed(quotes))
    words = "The launch was stopped here, and its arrays are as they were before it."
    body = markup.Stack([markup.text(words), markup.preformatted(where)], gap_px=0)
    return markup.note("Interrupted", body, ORANGE, css_class="npulab-finding")


def run_this_cell(purpose: str) -> View:
    """What stands in for a widget where no kernel is behind it."""
    words = f"Run this cell, after those above it, {purpose}."
    return markup.note("Interactive", words, css_class=f"npulab-note {_STAND_IN}")


def live_bundle(widget: Any, still: View) -> dict[str, Any]:
    """A cell's output that is the widget where it can be, and `still` elsewhere."""
    live = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {**still._repr_mimebundle_(), WIDGET_MIME: live}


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
