"""`npulab.tune`: search an operator's named choices for the fastest setting that is right."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import product
from typing import Any

from tqdm import tqdm

from npulab import views
from npulab.language import in_english
from npulab.machine.device import Device, get_device
from npulab.runtime import Run
from npulab.verify.cases import Case
from npulab.verify.mirrors import OpenSession
from npulab.verify.tolerances import Judge
from npulab.verify.trial import run_case

SHOWN_SETTINGS = 8
Point = tuple[int, ...]  # for each choice, an index into its values


@dataclass(frozen=True)
class Tried:
    """One setting. It has a time, or else the kind of its failure and the reason."""

    setting: dict[str, Any]
    time_us: float | None
    kind: str = ""
    why: str = ""

    @property
    def label(self) -> str:
        return ", ".join(
            f"{name} = {getattr(value, '__name__', value)}" for name, value in self.setting.items()
        )


@dataclass(repr=False)
class Tuning(views.View):
    """What a search found. It shows itself as the best setting, a plot and the dropped ones."""

    kept: list[Tried]  # fastest first
    dropped: list[Tried]
    run: Run  # of the best setting
    settings: int  # how many there are, tried or not

    @property
    def best(self) -> dict[str, Any]:
        return self.kept[0].setting

    def table(self, count: int | None = None) -> views.View:
        """The settings that work, fastest first."""
        rows = [(each.label, f"{each.time_us:.2f}") for each in self.kept[:count]]
        return views.table(rows, ("setting", "time (µs)"), highlight=0)

    def plot(self, count: int = SHOWN_SETTINGS) -> views.View:
        """A bar for each of the fastest settings, and one for the slowest."""
        shown = self.kept[:count] + self.kept[count:][-1:]
        title = "The fastest settings" + (", and the slowest" if len(shown) > count else "")
        labels, times_us = [each.label for each in shown], [each.time_us or 0 for each in shown]
        return views.bars(title, labels, times_us, "time (µs)", highlight=labels[0])

    def _view(self) -> views.View:
        tried = len(self.kept) + len(self.dropped)
        best = (
            f"Best: **{self.kept[0].label}**, in **{self.run.time_us:.2f} µs**. "
            f"Tried {tried:,} of {self.settings:,} settings, and dropped {len(self.dropped):,}."
        )
        return views.stack(best, self.plot(), *_reasons(self.dropped))

    def html(self, live: bool = False) -> str:
        return self._view().html(live)

    def plain(self) -> str:
        return self._view().plain()


def _reasons(dropped: list[Tried]) -> list[str]:
    """For each kind of failure, how often it came, and its first example."""
    first = {each.kind: each for each in reversed(dropped)}
    return [
        f"**{count:,} dropped ({kind})**, such as {first[kind].label}: "
        + first[kind].why.splitlines()[0].removeprefix(f"{kind}: ")
        for kind, count in Counter(each.kind for each in dropped).most_common()
    ]


def _search(lengths: list[int], times_us: Mapping[Point, float]) -> Iterator[Point]:
    """Vary one choice of the fastest setting so far. When none is left, turn to the next fastest.

    That leads along a ridge, as of tile times cores, where no single change is a gain.
    The caller enters each point's time before it asks for the next.
    """
    line = [tuple(length // 2 for length in lengths)]
    waiting: list[tuple[float, int, int, Point]] = []  # a time, its turn, a choice to vary, a point
    while True:
        for point in line:
            if point not in times_us:
                yield point
                for axis in range(len(lengths)):
                    heappush(waiting, (times_us[point], len(times_us), axis, point))
        *_, axis, here = heappop(waiting)
        line = [(*here[:axis], place, *here[axis + 1 :]) for place in range(lengths[axis])]


def tune(
    operator: Callable[..., Any],
    args: Sequence[Any],
    choices: Mapping[str, Iterable[Any]],
    *,
    expected: Any,
    judge: Judge | None = None,
    forbid: Collection[str] = (),
    device: str | Device = "910B1",
    max_runs: int = 100,
) -> Tuning:
    """Calls `operator(*args, **setting)` for settings made of one value of each choice.

    A setting is dropped if it raises, breaks a rule of the chip, or returns something other than
    `expected`; pass None to trust the values. With more than `max_runs` settings, the search
    varies one choice at a time, and may miss the best.
    """
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple such as (x,), not {type(args).__name__}")
    for name, given in choices.items():
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise TypeError(f"the choice {name} needs a list of values, not {given!r}")
    values = {name: list(given) for name, given in choices.items()}
    lengths = [len(each) for each in values.values()]
    if not lengths or not all(lengths) or max_runs < 1:
        raise ValueError("tune needs a choice, a value for each choice, and max_runs of 1 or more")
    chip, settings = get_device(device), math.prod(lengths)
    runs = min(settings, max_runs)
    times_us: dict[Point, float] = {}
    points = product(*map(range, lengths)) if runs == settings else _search(lengths, times_us)
    best = Run(chip)  # only one trace is kept, as they are large

    def try_next(_number: int) -> Tried:
        nonlocal best
        point = next(points)
        setting = {name: values[name][place] for name, place in zip(values, point, strict=True)}
        case = Case("", args, expected, setting, judge=judge)
        with in_english():
            trial = run_case(operator, case, OpenSession(chip), forbid)
            (kind, why), run = trial.failure, trial.run
        bar.update()
        times_us[point] = math.inf if why else run.time_us
        if not why and (not best.launches or run.time_us < best.time_us):
            best = run
        return Tried(setting, None if why else run.time_us, kind, why)

    # `sweep` draws the bar in a notebook, and tqdm in a terminal.
    with tqdm(total=runs, unit="run", disable=None, leave=False) as bar:
        every: list[Tried] = views.sweep(try_next, range(runs))
    dropped = [each for each in every if each.why]
    if not best.launches:
        reasons = views.stack(*_reasons(dropped)).plain()
        raise ValueError(f"none of the {runs:,} settings that were tried works.\n{reasons}")
    kept = sorted((each for each in every if not each.why), key=lambda each: each.time_us or 0)
    return Tuning(kept, dropped, best, settings)
