"""Loading a large library on first use."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import Any


@cache
def import_whole(name: str) -> Any:
    """Import in another thread, which no interrupt reaches: Python cannot undo half an import."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(import_module, name).result()
