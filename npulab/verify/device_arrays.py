"""Arrays as host code sees them on a real system: shapes and dtypes, never values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from npulab.language import _
from npulab.machine.memory import whole_array

# What an array tells or does without its values. Copies are recognised by their noise.
_HARMLESS = frozenset({
    "astype", "base", "copy", "ctypes", "dtype", "flags", "flatten", "itemsize", "nbytes", "ndim",
    "ravel", "reshape", "shape", "size", "squeeze", "strides", "view",
})  # fmt: skip
_OF_THE_SHAPE = (np.empty_like, np.zeros_like, np.ones_like, np.full_like)
_OF_THE_LAYOUT = (np.shape, np.size, np.ndim, np.result_type, np.may_share_memory, np.copy)
_VIEWS = (np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d)


class HostError(TypeError):
    """Host code tried something that a check rules out."""


def no_values(*args: object, **kwargs: object) -> NoReturn:
    raise HostError(
        _(
            "Host code sees an array's shape and dtype, never its values: pass the array to a "
            "kernel, and compute there."
        )
    )


def noise(rng: np.random.Generator, size_bytes: int) -> NDArray[np.uint8]:
    """Bytes that stand in for hidden ones. None is 0 or 0xFF, so clearing one is a change."""
    words = rng.bit_generator.random_raw(-(-size_bytes // 8))
    drawn: NDArray[np.uint8] = np.asarray(words).view(np.uint8)[:size_bytes]
    return drawn & np.uint8(0xFC) | np.uint8(1)


@contextmanager
def garbage_in_new_arrays(
    garbage_byte: int, by_id: MutableMapping[int, NDArray[Any]] | None = None
) -> Iterator[None]:
    """Makes `np.empty` hold the chip's garbage, as what NumPy leaves there differs each time.

    It replaces the function for the block. Fresh memory is often zero, so nothing else tells such
    an array from one that was cleared.
    """

    def spoiling(make: Callable[..., NDArray[Any]]) -> Callable[..., NDArray[Any]]:
        @wraps(make)
        def made(*args: Any, **kwargs: Any) -> NDArray[Any]:
            array = make(*args, **kwargs)
            if type(array) is np.ndarray and array.dtype.kind in "fiuV" and not array.dtype.names:
                array.ravel(order="K").view(np.uint8).fill(garbage_byte)
                if by_id is not None:
                    by_id[id(array)] = array
            return array

        return made

    plain = {name: vars(np)[name] for name in ("empty", "empty_like")}
    vars(np).update({name: spoiling(make) for name, make in plain.items()})
    try:
        yield
    finally:
        vars(np).update(plain)


class DeviceArray(np.ndarray[Any, Any]):
    """An array in GM. The host's side holds noise, and refuses to compute with it."""

    def _part(self, part: object) -> DeviceArray:
        # A gathered copy or a single element would be the host's work, which costs no cycles.
        if not isinstance(part, np.ndarray) or whole_array(part) is not whole_array(self):
            no_values()
        if not part.flags.c_contiguous:
            raise HostError(_("A slice with gaps would need a copy: give the kernel its stride."))
        return part.view(DeviceArray)

    def __getitem__(self, index: Any) -> Any:
        return self._part(np.asarray(self)[index])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def astype(self, dtype: DTypeLike, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        if np.dtype(dtype) != self.dtype:
            no_values()
        return super().astype(dtype, *args, **kwargs)

    def __repr__(self) -> str:
        return f"<array in GM, shape {self.shape}, {self.dtype}>"

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not args or args[0] is not self:
            no_values()
        if function in _VIEWS:
            return self._part(function(np.asarray(self), *args[1:], **kwargs))
        if function in _OF_THE_SHAPE + _OF_THE_LAYOUT:
            return function(np.asarray(self), *args[1:], **kwargs)
        no_values()

    def __getattribute__(self, name: str) -> Any:
        if name not in _HARMLESS and not name.startswith("_") and hasattr(np.ndarray, name):
            no_values()
        return super().__getattribute__(name)

    __str__ = __repr__
    __array_ufunc__ = __setitem__ = __bool__ = __float__ = __int__ = __index__ = no_values
