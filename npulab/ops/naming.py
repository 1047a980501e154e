"""A function that a factory makes needs a name of its own, for `help` and for error messages."""

from __future__ import annotations

from collections.abc import Callable


def named(function: Callable[..., None], name: str, doc: str = "") -> Callable[..., None]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc or function.__doc__
    return function
