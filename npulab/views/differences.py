"""Two runs, by pipe and by line: where did the time go?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from npulab.profile.critical_path import LAUNCH, critical_times_us
from npulab.profile.diagnosis import diagnose
from npulab.profile.formats import format_number
from npulab.profile.metrics import PIPE_NAMES, pipe_label, share
from npulab.profile.selection import findings_of
from npulab.profile.sources import quoted
from npulab.runtime import Run
from npulab.runtime.sites import own_line
from npulab.views import markup
from npulab.views.charts.bars import bars
from npulab.views.view import View

_MOST_LINES = 6
_LABELS = {LAUNCH: LAUNCH} | {pipe: pipe_label(pipe) for pipe in PIPE_NAMES}


def _signed(change_us: float) -> str:
    return f"{round(change_us, 2) or 0:+.2f}".replace("-", "−")


def difference(before: Run | Mapping[str, Run], after: Run | None = None) -> View:
    """Where the time went between two runs, given in turn or as a dict of two named ones.

    Lines are matched by their text, so the runs may be of different cells or kernels.
    """
    runs = dict(before) if isinstance(before, Mapping) else {"before": before, "after": after}
    if len(runs) != 2 or not all(isinstance(run, Run) and run.launches for run in runs.values()):
        raise TypeError("give difference two runs that launched something, or a dict of two")
    named: dict[str, Run] = {name: run for name, run in runs.items() if run}
    for name, run in named.items():
        if findings_of(run, "error"):
            return markup.text(f"**{name}**: {diagnose(run).verdict}")
    by_pipe: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    by_line: defaultdict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
    # Lines that read the same are one row, which names the line that took longest.
    places: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for side, run in enumerate(named.values()):
        for (pipe, site), time_us in critical_times_us(run).items():
            by_pipe[pipe][side] += time_us
            if site:
                by_line[pipe, quoted(site)][side] += time_us
                places[pipe, quoted(site)][own_line(site).place] += time_us

    (old_name, old), (new_name, new) = named.items()
    pipes = [pipe for pipe in _LABELS if any(by_pipe[pipe])]
    busy = [old.pipe_time_us, new.pipe_time_us]
    pipe_rows = []
    for pipe in (p for p in _LABELS if p in pipes or any(times[p] for times in busy)):
        shown = [f"{times[pipe]:.2f}" if pipe in times else None for times in busy]
        pipe_rows.append((_LABELS[pipe], _signed(by_pipe[pipe][1] - by_pipe[pipe][0]), *shown))
    changed = sorted(by_line.items(), key=lambda item: -round(abs(item[1][1] - item[1][0]), 6))
    where = {line: max(times, key=times.__getitem__) for line, times in places.items()}
    line_rows = [
        (where[pipe, code], pipe, f"{a:.2f}", f"{b:.2f}", _signed(b - a), f"`{code}`")
        for (pipe, code), (a, b) in changed[:_MOST_LINES]
        if abs(b - a) >= 0.005
    ]
    series = {name: [by_pipe[pipe][side] for pipe in pipes] for side, name in enumerate(named)}
    headline = (
        f"**{old_name}** {format_number(old.time_us)} µs, **{new_name}** "
        f"{format_number(new.time_us)} µs: {_signed(new.time_us - old.time_us)} µs, or "
        f"{share(old.time_us, new.time_us):.2f}× as fast. Only time on the critical path counts "
        "towards that: work that another pipe hides is free."
    )
    chart = bars("Time on the critical path", map(_LABELS.get, pipes), series, "time (µs)")
    columns = ["pipe", "change on the path (µs)", *(f"busy (µs), {name}" for name in named)]
    parts = [markup.text(headline), chart, markup.table(pipe_rows, columns)]
    if line_rows:
        columns = ["where", "pipe", *named, "change", "code"]
        parts.append(markup.table(line_rows, columns, title="On the critical path, by line (µs)"))
    return markup.Stack(parts)
