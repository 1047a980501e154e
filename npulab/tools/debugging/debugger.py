"""`npulab.debug`: run an operator, and look at any of its instructions with their values."""

from __future__ import annotations

import copy
import io
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab import views
from npulab.machine.device import Device
from npulab.profile.formats import plural
from npulab.runtime import Run, Session
from npulab.runtime.imports import import_whole
from npulab.runtime.sites import one_line
from npulab.tools.debugging import journey, pictures
from npulab.tools.debugging.lineage import MOST_LINKS, Lineage, Link, last_writers
from npulab.tools.debugging.watching import Call, Key, Values, Watch
from npulab.verify.device_arrays import garbage_in_new_arrays
from npulab.verify.mismatches import element, first
from npulab.verify.tolerances import Judge, judge_of
from npulab.views.widgets.explorer import Explorer, stepping

KEPT_BYTES = 64 << 20  # of operands. A step beyond them runs the operator again.


class WrongShape(ValueError):
    """The outputs differ from the expected ones in number or in shape."""


class Debugger(views.View):
    """In a notebook it shows the findings, and where the result is wrong."""

    result: NDArray[Any]
    lead: views.View | None = None  # for an answer whose fault lies in no element

    def __init__(
        self,
        operator: Callable[..., Any],
        args: Sequence[Any],
        named: dict[str, Any],
        expected: Any,
        judge: Judge | Sequence[Judge] | None,
        device: Device,
    ) -> None:
        self._operator, self._device = operator, device
        self._arguments = copy.deepcopy((list(args), named))  # the caller's may change meanwhile
        self._kept: dict[Key, Values] = {}
        watch, self.run, outputs = self._repeat(None)
        if not self.run.launches:
            raise ValueError("the operator launches no kernel")
        self._outcome = _outcome(self.run, outputs)
        self._lineage = Lineage(watch.calls)
        self._cores: dict[str, list[Call]] = defaultdict(list)
        for call in watch.calls.values():
            launch = f"launch {call.key[0]}, " * (len(self.run.launches) > 1)
            self._cores[launch + call.record.core.name].append(call)
        self._choose_output(outputs, expected, judge)

    def _repeat(self, wanted: Collection[Key] | None) -> tuple[Watch, Run, list[tuple[Any, int]]]:
        """Call the operator on copies. Each output comes with its address in GM."""
        args, named = copy.deepcopy(self._arguments)
        session, watch = Session(self._device, strict=False), Watch(wanted)
        watch.attach(session)
        quiet = nullcontext() if wanted is None else redirect_stdout(io.StringIO())
        with session as run, garbage_in_new_arrays(self._device.garbage_byte), quiet:
            returned = self._operator(*args, **named)
            results = returned if isinstance(returned, tuple | list) else [returned]
            if returned is None or isinstance(returned, Run):  # a bare launch writes in place
                records = (record for launch in run.launches for record in launch.records())
                stored = {s.space.base for r in records for s in r.writes if s.space.kind == "GM"}
                arrays = (each for each in [*args, *named.values()] if isinstance(each, np.ndarray))
                results = [each for each in arrays if session.address_of(each) in stored]
            outputs = [(each, session.address_of(each)) for each in map(np.asarray, results)]
        return watch, run, outputs

    def _choose_output(self, outputs: list[tuple[Any, int]], expected: Any, judge: Any) -> None:
        """Look at the first output that is wrong, or else at the first."""
        self.result, self._address = outputs[0] if outputs else (np.zeros(0), 0)
        self.expected, self.wrong = None, np.zeros(self.result.shape, bool)
        oracles = expected if isinstance(expected, tuple) else [expected] * (expected is not None)
        if oracles and len(oracles) != len(outputs):
            raise WrongShape(f"there are {len(outputs)} outputs, but {len(oracles)} expected")
        for n, ((got, address), oracle) in enumerate(zip(outputs, oracles, strict=False)):
            if np.size(oracle) != got.size:
                raise WrongShape(f"an output has shape {got.shape}, not {np.shape(oracle)}")
            oracle = np.reshape(oracle, got.shape)
            wrong = np.asarray(judge_of(judge, n, got).wrong(got, oracle))
            if n == 0 or (wrong.any() and not self.wrong.any()):
                self.result, self._address, self.expected, self.wrong = got, address, oracle, wrong

    def _keep(self, calls: Sequence[Call]) -> None:
        if all(call.key in self._kept for call in calls):
            return
        self._kept.clear()
        watch, run, outputs = self._repeat({call.key for call in calls})
        if _outcome(run, outputs) != self._outcome or len(watch.values) != len(calls):
            raise RuntimeError(
                "the operator no longer does what it did. If you have edited it, call "
                "npulab.debug again. If it draws random numbers, seed them."
            )
        self._kept = watch.values

    # From an element to its lines

    def _addresses(self, flat: Any) -> NDArray[np.intp]:
        places = np.unravel_index(flat, self.result.shape or (1,))
        return self._address + np.dot(self.result.strides or (0,), places)

    def _behind(self, flat: Any) -> tuple[list[Link], bool]:
        return self._lineage.of(self._addresses(flat) + np.arange(self.result.itemsize))

    def picture(self, step: int | None = None) -> views.Picture:
        """Each element's way, for the instructions from `step` on, one core after another.

        By default, for those behind the first wrong element, or else for the first ones.
        """
        focus = int(self.wrong.argmax()) if self.wrong.any() and step is None else None
        title, start, nothing = "Each element's way", step or 0, np.zeros(0, np.intp)
        calls = (call for calls in self._cores.values() for call in calls if call.writes)
        links = [Link(call, nothing, [nothing] * len(call.reads)) for call in calls]
        if focus is not None and (behind := self._behind(focus)[0]):
            title = f"The way to {element('result', first(self.wrong))}, which is wrong"
            links = [link for link in behind if link.call.writes]
            start = max(len(links) - journey.MOST_STEPS, 0)
        shown = links[start : start + journey.MOST_STEPS]
        self._keep([link.call for link in shown])
        left_out = len(links) - len(shown)
        more = f"Not drawn: {plural(left_out, 'other instruction')}." * bool(left_out)
        steps = [(link, self._kept[link.call.key]) for link in shown]
        return journey.Journey(title.replace("`", ""), steps, self._ends(focus), more)

    def _ends(self, focus: int | None) -> list[journey.Strip]:
        """The result, and what it should be."""
        places = journey.window(self.result.size, range(self.result.size), focus)
        addresses, marks = self._addresses(places), np.full(len(places), journey.UNWRITTEN)
        order, verdicts = np.argsort(addresses), np.where(self.wrong.flat[places], "wrong", "")
        for _, own in last_writers(reversed(self._lineage.stores), "GM", addresses[order]):
            marks[order[own]] = verdicts[order[own]]
        rows = [
            ("result", self.result, marks),
            ("expected", self.expected, np.full_like(marks, "")),
        ]
        return [
            journey.Strip("", name, places, array.flat[places].astype(float), marked)
            for name, array, marked in rows
            if array is not None and places
        ]

    def where(self) -> views.View:
        """The wrong elements, by the core and the tile that stored them."""
        if self.expected is None:
            raise one_line(ValueError("where() needs the right result: give debug expected=..."))
        addresses = self._addresses(np.arange(self.result.size))
        order = np.argsort(addresses)
        addresses, wrong = addresses[order], self.wrong.reshape(-1)[order]
        unclaimed = addresses.size
        counts: dict[str, dict[int, Any]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
        for store, own in last_writers(reversed(self._lineage.stores), "GM", addresses):
            unclaimed -= own.size
            tile = views.tile_of(store.record) or 0
            counts[store.record.core.name][tile] += wrong[own].sum(), own.size
        verb = "is" if wrong.sum() == 1 else "are"
        title = f"{wrong.sum():,} of {plural(wrong.size, 'element')} {verb} wrong"
        title += f", and no core stores {unclaimed:,}" * bool(unclaimed)
        names = sorted(counts, key=lambda name: (len(name), name))
        shares = {n: {tile: bad / size for tile, (bad, size) in counts[n].items()} for n in names}
        return pictures.wrong_map(shares, title)

    def origin(self, *index: int) -> views.View:
        """The instructions behind one element, by default the first that is wrong."""
        index = index or (first(self.wrong) if self.wrong.any() else (0,) * self.result.ndim)
        if len(index) != self.result.ndim:
            shape = self.result.shape
            raise IndexError(f"the result has shape {shape}: give an index for each axis")
        got = self.result[index]
        title = f"{element('result', index)} is {pictures.number(got)}"
        if self.expected is not None:
            title += f", and should be {pictures.number(self.expected[index], got)}"
        flat = np.ravel_multi_index(index or (0,), self.result.shape or (1,), mode="wrap")
        links, whole = self._behind(flat)
        if not links:
            return views.text(f"{title}. No core stores it, unless the host copied it afterwards.")
        self._keep([link.call for link in links])
        more = None if whole else views.text(f"Only the last {MOST_LINKS} instructions are listed.")
        return views.stack(pictures.history(links, self._kept, title), more)

    # Stepping

    def _core(self, core: int | str | None) -> str:
        """By its name, or the first with that number, or by default the first that has steps."""
        for name in self._cores:
            if core in (None, name) or name.endswith(f" core {core}"):
                return name
        some = ", ".join(map(repr, list(self._cores)[:4])) + ", …" * (len(self._cores) > 4)
        raise one_line(ValueError(f"there is no core {core!r} with steps: choose from {some}"))

    def step(self, step: int = 0, core: int | str | None = None, element: int = 0) -> views.View:
        """A core's n-th instruction that touches memory, with its operands from `element` on."""
        calls = self._cores[self._core(core)]
        if not -len(calls) <= step < len(calls):
            raise IndexError(f"this core has steps 0 to {len(calls) - 1}")
        step %= len(calls)
        if calls[step].key not in self._kept:
            self._keep(_around(calls, step))
        heading = f"Step {step} of {len(calls) - 1}"
        return pictures.step(calls[step], self._kept[calls[step].key], heading, element)

    def stepper(self, step: int = 0, core: int | str | None = None) -> Explorer:
        """A widget that steps forwards and backwards."""
        ipywidgets = import_whole("ipywidgets")
        self.step(step, core)
        cores = ipywidgets.Dropdown(options=list(self._cores), value=self._core(core))
        offset = ipywidgets.BoundedIntText(0, min=0, max=2**31, layout={"width": "180px"})

        def fit_slider(change: Any) -> None:
            widget.controls["step"].max = len(self._cores[change.new]) - 1

        cores.observe(fit_slider, "value")  # before the widget draws the new core
        steps = len(self._cores[cores.value])
        widget = stepping(self.step, step, steps, core=cores, element=offset)
        return widget

    @cached_property
    def _summary(self) -> views.View:
        if self.lead and not self.wrong.any():
            return self.lead
        findings = views.findings(self.run, most=1) if self.run.findings else None
        if self.expected is None:
            return views.stack(findings, self.step() if self._cores else None)
        return views.stack(findings, self.where(), self.origin() if self.wrong.any() else None)

    def html(self, live: bool = False) -> str:
        return self._summary.html(live)

    def plain(self) -> str:
        return self._summary.plain()


def _outcome(run: Run, outputs: list[tuple[Any, int]]) -> list[int]:
    return [run.cycles, *(zlib.crc32(output.tobytes()) for output, _ in outputs)]


def _around(calls: list[Call], step: int) -> list[Call]:
    """The calls nearest a step, as many as KEPT_BYTES holds."""
    chosen, room = [], KEPT_BYTES
    for place in sorted(range(len(calls)), key=lambda place: abs(place - step)):
        chosen.append(call := calls[place])
        spans = [each.span for each in call.reads + call.writes]
        room -= sum(3 * (span.stop - span.start) + 500 for span in spans)
        if room < 0:
            break
    return chosen
