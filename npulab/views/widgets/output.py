"""Where a widget shows its picture. Import this only when a widget is made: it is slow to load."""

from __future__ import annotations

from pathlib import Path

import anywidget
import traitlets


class Output(anywidget.AnyWidget):
    """Markup that is replaced without a flicker. With `gestures`, it sends the reader's too."""

    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")
    _css = Path(__file__).with_suffix(".css").read_text("utf-8")
    value = traitlets.Unicode().tag(sync=True)
    gestures = traitlets.Bool(False).tag(sync=True)
