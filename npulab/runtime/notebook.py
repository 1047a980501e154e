"""The simulator's hooks for a notebook. It draws nothing itself, so the package fills them in."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

show_run: Callable[[Any], dict[str, Any]]  # gives a Run's outputs, by MIME type
show_failure: Callable[[BaseException], list[str]]  # shows a box, and gives the traceback's lines
show_warnings: Callable[[list[Any]], None]  # takes the findings of a launch


def is_active() -> bool:
    return "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None
