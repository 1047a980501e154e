"""One call from C++: the function that it means, and its arguments as the simulator's values."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from npulab import library, ops
from npulab.ascendc.errors import not_modelled
from npulab.ascendc.language import names
from npulab.ascendc.running import records
from npulab.ascendc.running.child import Child
from npulab.library.vendor_names import fold
from npulab.machine.trace import Site
from npulab.ops.dtypes import BY_NAME
from npulab.ops.scalars import Scalar


class Refused(ValueError):
    """A call that cannot be passed on. The message is a whole sentence."""


class Result(NamedTuple):
    """Where in the child a call's result goes: a number of a dtype, or a struct that it fills."""

    address: int
    what: Any


def dtype_of(name: str) -> ops.DataType:
    if name not in BY_NAME:
        raise Refused(f"npulab does not model tensors of {name}.")
    return BY_NAME[name]


def gap_at(site: Site) -> NotImplementedError:
    """The error of an exercise whose gap is still empty."""
    error = NotImplementedError()
    error.add_note(f"{site.place}: put your code in the place of NPULAB_TODO();")
    error.site = site  # type: ignore[attr-defined]
    return error


def explained(what: str, error: Exception) -> str:
    """Why a call has failed, where the simulator's function would not take its arguments."""
    called = what.lstrip(".").partition("(")[0]
    return str(error) if isinstance(error, Refused) else f"{called}: {error}"


@cache
def prepared(what: str, owner: type | None) -> Callable[..., Any]:
    """What to call for `twin`, or for `twin(a,b)`, whose values go to the parameters a and b."""
    name, _, listed = what.rstrip(")").partition("(")
    function = names.twin(name, owner)
    if function is None:
        raise Refused(not_modelled(name.lstrip(".")))
    if isinstance(function, type) and issubclass(function, IntEnum):
        return lambda value: _member(function, value)
    keywords = listed.split(",")
    if not all(keywords):
        return function
    own = getattr(function, "struct_fields", None) or inspect.signature(function).parameters
    by_fold = {fold(each): each for each in own}
    keywords = [by_fold.get(fold(k)) or re.sub("(?=[A-Z])", "_", k).lower() for k in keywords]
    skipped = int(owner is not None)
    return lambda *values: function(
        *values[:skipped], **dict(zip(keywords, values[skipped:], strict=True))
    )


def _member(kind: type[IntEnum], value: int) -> IntEnum:
    try:
        return kind(value)
    except ValueError:
        raise Refused(f"npulab does not model {kind.__name__} {value}.") from None


class Caller:
    """Makes the calls of one core, or of the host. Its `on_` methods come before any twin."""

    def __init__(self, child: Child) -> None:
        self.child = child
        self.objects: list[Any] = [None]  # C++ numbers them in the order that it makes them
        self._results: list[Result] = []
        self._known: dict[str, Callable[..., Any]] = {}

    def call(self, what: str, values: Sequence[Any]) -> Any:
        """The result of a call. An argument that is a list is a call too."""
        args = [self.call(v[0], v[1:]) if type(v) is list else v for v in values]
        if self._results and what not in ("result", "filled"):
            args = [each for each in args if type(each) is not Result]
        if function := self._known.get(what):
            return function(*args)
        if what[0] == ".":
            return prepared(what, args[0].__class__)(*args)
        own = getattr(self, f"on_{what.partition('(')[0]}", None)
        return self._known.setdefault(what, own or prepared(what, None))(*args)

    def hand_back(self, result: Any) -> None:
        """Write what a call has returned or filled into the child, and let that go on."""
        returned = iter(result if isinstance(result, tuple) else ())
        while self._results:
            address, what = self._results.pop(0)
            if isinstance(what, library.Struct):
                self.child.poke(address, records.record_of(what).tobytes())
            else:
                self.child.poke(address, np.array(int(next(returned))).astype(what).tobytes())
        self.child.answer(result if isinstance(result, Real | Scalar) else 0)

    def on_result(self, address: int, dtype: str) -> Result:
        self._results.append(Result(address, dtype))
        return self._results[-1]

    def on_filled(self, address: int, struct: library.Struct) -> library.Struct:
        self._results.append(Result(address, struct))
        return struct

    def on_object(self, number: int) -> Any:
        if not 0 < number < len(self.objects):
            raise Refused("a queue, a buffer or a pipe is used that does not exist, or no longer.")
        return self.objects[number]

    def on_list(self, *items: Any) -> list[Any]:
        return list(items)

    def on_type(self, name: str) -> ops.DataType:
        return dtype_of(name)

    def on_dtype(self, number: int) -> ops.DataType:
        return dtype_of(names.DTYPE_NAMES.get(number, "undefined"))

    def on_not_modelled(self, name: str) -> None:
        raise Refused(not_modelled(name))
