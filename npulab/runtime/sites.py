"""Finding the learner's line behind an instruction, and ending tracebacks on it."""

from __future__ import annotations

import dis
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial, wraps
from types import CodeType, FrameType, TracebackType
from typing import ParamSpec, TypeVar

from npulab.machine.trace import Site, cell_name

_P = ParamSpec("_P")
_T = TypeVar("_T")

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_LAYERS = ("machine", "runtime", "ops", "library", "asc", "ascendc")
SIMULATOR_DIRS = tuple(os.path.join(_PACKAGE, name, "") for name in _LAYERS)
SIMULATOR_PACKAGES = tuple(f"npulab.{name}." for name in _LAYERS)
STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""  # on one line, in Python or C++


class _Inside(dict[str, bool]):
    """Whether a file is the simulator's. It is asked for every record, so it remembers."""

    def __missing__(self, file: str) -> bool:
        return self.setdefault(file, file.startswith(SIMULATOR_DIRS))


_INSIDE = _Inside()


def hide(file: str) -> None:
    """Count a tool's file as the simulator's, so that no instruction is put down to its lines."""
    _INSIDE[file] = True


def learner_frame(skip: int = 1) -> FrameType:
    """The innermost frame outside the simulator. `skip` callers are known to lie inside it."""
    frame = sys._getframe(skip + 1)
    while _INSIDE[frame.f_code.co_filename] and frame.f_back:
        frame = frame.f_back
    return frame


def without_comment(line: str, mark: str) -> str:
    """A line as it is quoted, which is then the same in every edition of a lesson."""
    return re.sub(rf"({STRING})|{mark}.*", r"\1", line) if mark in line else line


def site_of(frame: FrameType) -> Site:
    code, line = frame.f_code, frame.f_lineno or frame.f_code.co_firstlineno
    text = without_comment(linecache.getline(code.co_filename, line), "#").strip()
    return Site(code.co_filename, line, code.co_name, text)


def own_line(site: Site) -> Site:
    """The innermost of the learner's own lines: in a cell if there is one, and not in helpers.py.

    Its callers are those further out.
    """
    chain = [site, *site.callers]
    own = [n for n, each in enumerate(chain) if cell_name(each.file)]
    own += [n for n, each in enumerate(chain) if os.path.basename(each.file) != "helpers.py"]
    depth = next(iter(own), 0)
    return chain[depth]._replace(callers=site.callers[depth:])


def own_place(site: Site) -> str:
    return own_line(site).place


def detours(site: Site) -> list[str]:
    """What goes under `own_line`: the instruction in a helper, and the calls that led here."""
    own = own_line(site)
    inner = [] if own == site else [f"which runs {site.place}: {site.text}"]
    return inner + [f"called from {call.place}: {call.text}" for call in own.callers]


def call_path() -> tuple[tuple[int, int], ...]:
    """Every call that leads here: the same in each turn of a loop, and nowhere else."""
    frames = traceback.walk_stack(sys._getframe(1))
    return tuple((id(frame.f_code), frame.f_lasti) for frame, _ in frames)


def one_line(error: Exception) -> Exception:
    """Make a notebook show the error as its message and the learner's place, with no traceback."""
    words = f"{type(error).__name__} at {site_of(learner_frame()).place}: {error}"
    vars(error)["_render_traceback_"] = partial(list, [words])
    return error


def without_our_frames(launch: Callable[_P, _T]) -> Callable[_P, _T]:
    """Leave only the learner's code in a traceback, unless the simulator itself has gone wrong."""

    @wraps(launch)
    def trimmed(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return launch(*args, **kwargs)
        except Exception as error:
            entries = list(_entries(error.__traceback__))
            last, frame = entries[-1], entries[-1].tb_frame
            ours = _is_simulator(last) or frame.f_globals.get("__name__", "").startswith("numpy")
            deliberate = dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
            if not ours or isinstance(error, TypeError) or (deliberate and _is_simulator(last)):
                error.__traceback__ = _linked(entries)
                if not error.__traceback__ and not hasattr(error, "_render_traceback_"):
                    one_line(error)  # the kernel never began, so its arguments are at fault
            raise

    return trimmed


def _is_simulator(entry: TracebackType) -> bool:
    return _INSIDE[entry.tb_frame.f_code.co_filename]


def _entries(entry: TracebackType | None) -> Iterator[TracebackType]:
    while entry is not None:
        yield entry
        entry = entry.tb_next


def _linked(entries: list[TracebackType]) -> TracebackType | None:
    """A traceback of those entries that are the learner's."""
    linked = None
    for entry in reversed(entries):
        if not _is_simulator(entry):
            linked = TracebackType(linked, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return linked


class _Call:
    """One function, as one chain of calls reaches it: its lines, and the calls made from them."""

    def __init__(self, callers: tuple[Site, ...]) -> None:
        self.callers = callers
        self.sites: dict[int, Site] = {}  # by the offset of the bytecode
        self.calls: dict[tuple[int, int], _Call] = {}  # by that, and the id of the callee's code


class Sites:
    """The lines that one launch has been on."""

    def __init__(self, entry: CodeType) -> None:
        self._entry = entry  # the code that calls the kernel
        self.clear()

    def clear(self) -> None:
        self._root = self._call = _Call(())
        self._frame: FrameType | None = None  # the one that `_call` stands for
        # Each site's frame, for errors that show only after the kernel has returned. Holding it
        # also keeps the code object, and so its id, alive.
        self._tracebacks: list[tuple[Site, TracebackType]] = []

    def here(self, skip: int = 1) -> Site:
        frame = sys._getframe(skip + 1)
        while frame is not self._frame:
            if _INSIDE[frame.f_code.co_filename] and (caller := frame.f_back):
                frame = caller
            else:
                self._call, self._frame = self._call_of(frame), frame
        return self._call.sites.get(frame.f_lasti) or self._new_site(self._call, frame)

    def end_of(self, raised: TracebackType | None) -> Site:
        """The learner's line that an exception came from."""
        frames = [entry.tb_frame for entry in _entries(raised) if not _is_simulator(entry)]
        return self._new_site(self._call_of(frames[-1]), frames[-1]) if frames else self.here()

    def _call_of(self, frame: FrameType) -> _Call:
        caller = frame.f_back
        while caller and _INSIDE[caller.f_code.co_filename]:
            caller = None if caller.f_code is self._entry else caller.f_back
        if caller is None:
            outer, key = self._root, (0, id(frame.f_code))
        else:
            outer = self._call if caller is self._frame else self._call_of(caller)
            key = (caller.f_lasti, id(frame.f_code))
        if key not in outer.calls:
            site = caller and (outer.sites.get(caller.f_lasti) or self._new_site(outer, caller))
            outer.calls[key] = _Call((site._replace(callers=()), *outer.callers) if site else ())
        return outer.calls[key]

    def _new_site(self, call: _Call, frame: FrameType) -> Site:
        site = call.sites[frame.f_lasti] = site_of(frame)._replace(callers=call.callers)
        self._tracebacks.append((site, TracebackType(None, frame, frame.f_lasti, site.line)))
        return site

    def traceback_to(self, site: Site, raised: TracebackType | None) -> TracebackType | None:
        """The learner's frames of `raised`, or a frame at `site` if they do not end there."""
        entries = [entry for entry in _entries(raised) if not _is_simulator(entry)]
        if not entries or entries[-1].tb_lineno != site.line:
            entries = [entry for seen, entry in self._tracebacks if seen == site][:1]
        return _linked(entries)
