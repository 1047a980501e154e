"""A run in words and tables: its summary, its profile and its diagnosis."""

from __future__ import annotations

from collections import Counter
from typing import Any

from npulab.profile.diagnosis import diagnose
from npulab.profile.formats import format_bytes, format_number, plural
from npulab.profile.metrics import Metrics, measure, pipe_label, share
from npulab.profile.selection import findings_of, launches_of
from npulab.profile.sources import quoted
from npulab.runtime import Run
from npulab.runtime.sites import own_line
from npulab.views import markup
from npulab.views.timelines.still import timeline
from npulab.views.view import View, put_out

_MOST_LAUNCHES = 12
_FOR_ANY_TERMINAL = str.maketrans("━·•−×", "#.--x") | str.maketrans({"→": "->", "←": "<-"})


def headline(run: Run) -> str:
    launches = launches_of(run)
    if not launches:
        return f"A run on {run.device.name}"
    names = ", ".join(dict.fromkeys(launch.name for launch in launches))
    if len(launches) > 1:
        where = f"in {plural(len(launches), 'launch')} on {run.device.name}"
    else:
        counts = Counter(core.kind for core in launches[0].cores)
        used = {kind: min(n, run.device.cores_of(kind)) for kind, n in counts.items()}
        cores = [plural(n, f"{kind} core") for kind, n in used.items()]
        where = f"on {' and '.join(cores)} of {run.device.name}"
    if findings_of(run, "error"):
        return f"**{names}** {where}"
    return f"**{names}** {where}: **{format_number(run.time_us)} µs** ({run.cycles:,} cycles)"


def findings(run: Run, kind: str = "", *, most: int = 2) -> View:
    """The run's findings, errors first and the later ones folded; or its first of one `kind`."""
    chosen = [each for each in run.findings if each.kind == kind][:1] if kind else run.findings
    parts = markup.finding_boxes(chosen, most)
    nothing = f"No {kind} finding." if kind else "No findings."
    return markup.Stack(parts) if parts else markup.text(nothing)


def summary(run: Run, *, verdict: bool = True) -> View:
    """What a bare `run` shows: its time, the verdict, any findings and the timeline.

    A run whose results are known to be wrong is shown with no `verdict`, and so with no time.
    """
    parts = [markup.text(f"{headline(run)}\n{diagnose(run).verdict}")] if verdict else []
    parts += [findings(run, most=1)] if run.findings else []
    if verdict and len(run.launches) > 1 and not findings_of(run, "error"):
        causes = {diagnose(launch).bottleneck for launch in run.launches[:_MOST_LAUNCHES]}
        parts += [launch_table(run)] if len(causes) > 1 else []
    if run.launches:
        parts.append(timeline(run, title=None if verdict else "").without_warnings())
    return markup.Stack(parts)


def summary_bundle(run: Run) -> dict[str, Any]:
    return {"text/html": put_out(summary(run).html()), "text/plain": repr(run)}


def diagnosis(run: Run) -> View:
    """The verdict in a box, with its evidence, a fix and the lesson that treats it."""
    found = diagnose(run)
    lines = [f"• {fact}" for fact in found.evidence]
    if found.mend:
        lines.append(f"**Try:** {found.mend} See lesson `{found.lesson}`.")
    lines += [f"**Also:** {other.verdict}" for other in found.also]
    return markup.note(found.verdict, "\n".join(lines))


def pipe_table(run: Run) -> View:
    """Each pipe's busy time and share, beside the name that msprof gives it."""
    pipes = measure(run).pipes
    rows = []
    for use in pipes:
        name, bar = pipe_label(use.pipe), "━" * round(20 * use.ratio) or "·"
        rows.append((name, f"`{use.column}`", f"{use.time_us:.2f}", f"{use.ratio:.3f}", bar))
    blamed = diagnose(run).pipe
    own = [row for row, use in enumerate(pipes) if use.pipe == blamed] or range(len(pipes))
    busiest = max(own, key=lambda row: pipes[row].ratio, default=None)
    return markup.table(rows, ("pipe", "in msprof", "time(us)", "ratio", ""), highlight=busiest)


def path_table(run: Run) -> View:
    """The bytes that all cores move on each path."""
    rows = []
    for path, (size_bytes, copies, gb_per_s) in measure(run).paths.items():
        mean = format_bytes(size_bytes / copies)
        rows.append((f"`{path}`", format_bytes(size_bytes), copies, mean, gb_per_s))
    return markup.table(rows, ("path", "bytes", "copies", "mean copy", "GB/s, all cores"))


def line_table(run: Run, count: int = 8) -> View:
    """The source lines that keep a pipe busy longest. S's time is the work leading up to a line."""
    metrics = measure(run)
    running_us = metrics.time_us - metrics.launch_us
    rows = []
    for site, pipe, time_us, calls in metrics.lines[:count]:
        part, code = f"{share(time_us, running_us):.0%}", f"`{_clipped(quoted(site))}`"
        rows.append((own_line(site).place, pipe, calls, f"{time_us:.2f}", part, code))
    return markup.table(rows, ("where", "pipe", "calls", "time(us)", "share", "code"))


def _clipped(code: str) -> str:
    return code if len(code) <= 72 else code[:71] + "…"


def launch_table(run: Run) -> View:
    """Each launch's time, GM traffic and bottleneck."""
    rows = []
    for launch in launches_of(run)[:_MOST_LAUNCHES]:
        metrics = measure(launch)
        moved, hits = format_bytes(metrics.gm_bytes), f"{metrics.l2_hit_rate:.0%}"
        cause = diagnose(launch).bottleneck
        rows.append((launch.name, f"{launch.time_us:.2f}", moved, hits, cause))
    if len(run.launches) > _MOST_LAUNCHES:
        rows.append((f"{len(run.launches) - _MOST_LAUNCHES} more", "", "", "", ""))
    columns = ("Op Name", "Task Duration(us)", "GM bytes", "L2 hits", "bottleneck")
    return markup.table(rows, columns)


def _other_figures(metrics: Metrics) -> View:
    shares = " / ".join(f"{part:.0%}" for part in metrics.shares)
    rows = [
        ("active / memory / stall", "", shares),
        ("reads that L2 serves", "`read_hit_rate(%)`", f"{metrics.l2_hit_rate:.0%}"),
        ("bytes to and from HBM", "", format_bytes(metrics.hbm_bytes)),
        ("lost to bank conflicts", "`aiv_vec_total_cflt_ratio`", f"{metrics.conflict_ratio:.3f}"),
        ("slowest core over the mean", "", f"{metrics.imbalance:.2f}×"),
        ("starting the cores", "", f"{metrics.launch_us:.2f} µs"),
    ]
    return markup.table(rows, ("figure", "in msprof", "value"))


def profile(run: Run, *, full: bool = False) -> markup.Stack:
    """Each pipe's busy time, with the verdict.

    `full` adds the diagnosis, each path's bytes, L2 hits, conflicts, balance and time by line.
    """
    if not full or not launches_of(run):
        parts = [markup.text(f"{headline(run)}\n{diagnose(run).verdict}")]
        return markup.Stack([*parts, pipe_table(run)] if run.launches else parts)
    metrics = measure(run)
    parts = [markup.text(headline(run)), diagnosis(run)]
    parts += [launch_table(run)] if len(run.launches) > 1 else []
    parts += [pipe_table(run)] + ([path_table(run)] if metrics.paths else [])
    return markup.Stack([*parts, _other_figures(metrics), line_table(run)])


def profile_text(run: Run) -> str:
    """The full profile and the findings, for a terminal."""
    parts = [*profile(run, full=True).parts, findings(run, most=6)]
    words = "\n\n".join(part.plain() for part in parts)
    return words.translate(_FOR_ANY_TERMINAL)
