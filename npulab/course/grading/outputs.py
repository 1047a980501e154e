"""Marks as CSV, JSON, feedback pages and text. What a learner wrote stays plain text in each."""

from __future__ import annotations

import csv
import importlib.metadata
import io
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from html import escape
from pathlib import Path

from npulab import views
from npulab.course.grading.marks import Mark, Row
from npulab.course.material import installed_course
from npulab.course.progress import path_order
from npulab.course.report import formatted

RESULTS_FORMAT = 1
COLOURS = {"passed": views.GREEN, "failed": views.RED}
PAGE_STYLE = "body{font:15px system-ui,sans-serif;max-width:760px;margin:2em auto;padding:0 1em}"


def _printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def _csv_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = _printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_csv(rows: list[Row], waiting: Sequence[str] = ()) -> str:
    # Excel needs the byte order mark to read Chinese names. A program that does not expect the
    # mark takes it for part of the first column's name, so that column is one that nobody needs.
    table = io.StringIO("\ufeff")
    table.seek(1)
    writer = csv.writer(table)
    exercises = [mark.exercise for mark in rows[0].marks] if rows else []
    ids = ["project_id"] * any(row.project_ids for row in rows)
    writer.writerow(["row", "student", "total", "out_of", *exercises, *ids, "problem"])
    for number, row in enumerate(rows, 1):
        points: list[object] = [mark.points for mark in row.marks]
        points += [_csv_text(" ".join(row.project_ids))] * len(ids)
        problem = _csv_text("; ".join(row.problems))
        writer.writerow([number, _csv_text(row.student), row.total, row.out_of, *points, problem])
    for number, student in enumerate(waiting, len(rows) + 1):
        blanks = [""] * (2 + len(exercises + ids))
        writer.writerow(
            [number, _csv_text(student), *blanks, "not graded yet: the run is unfinished"]
        )
    return table.getvalue()


def as_json(rows: list[Row], complete: bool) -> str:
    students = [asdict(row) | {"total": row.total, "out_of": row.out_of} for row in rows]
    version = importlib.metadata.version("npulab")
    stored = {"format": RESULTS_FORMAT, "npulab": version, "complete": complete}
    return json.dumps(stored | {"students": students}, indent=1, ensure_ascii=False) + "\n"


def read_json(path: Path) -> list[Row]:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != RESULTS_FORMAT:
            raise ValueError(f"it has format {stored['format']}, not {RESULTS_FORMAT}")
        names = {field.name for field in fields(Row)}
        rows = [Row(**{key: row[key] for key in names & {*row}}) for row in stored["students"]]
        return [replace(row, marks=[Mark(**mark) for mark in row.marks]) for row in rows]  # type: ignore[arg-type]
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"cannot resume from {path}: {error}") from None


def next_step(row: Row) -> str:
    """What the learner should do next. The core path comes first."""
    lessons = installed_course().lessons()
    for mark in sorted(row.marks, key=lambda mark: path_order(mark.lesson)):
        if mark.status == "failed":
            return f'Fix exercise {mark.exercise}. `npulab.hint("{mark.exercise}")` gives a hint.'
        if mark.status == "not started":
            lesson = lessons.get(mark.lesson.removesuffix("p"))  # puzzles follow their lesson
            where = f", which goes with notebooks/{lesson.name}" if lesson else ""
            return f"Start on exercise {mark.exercise}{where}."
    if not row.marks or any(mark.status != "passed" for mark in row.marks):
        return "Hand in one saved notebook for each lesson, from the exercises folder."
    graded = {mark.lesson for mark in row.marks}
    later = sorted((lesson for lesson in lessons if lesson > max(graded)), key=path_order)
    step = f"Go on to notebooks/{lessons[later[0]].name}." if later else "All here passes."
    if short := [mark.exercise for mark in row.marks if mark.points < mark.out_of]:
        step += f" Or try for the second tier in {', '.join(short)}."
    return step


def _title(row: Row) -> str:
    passed = sum(mark.status == "passed" for mark in row.marks)
    exercises = f"{passed} of {len(row.marks)} exercises pass"
    return f"{row.student}: {row.total} of {row.out_of} marks, {exercises}"


def _feedback(row: Row) -> views.View:
    """One learner's marks, for a page or for the terminal."""

    def box(heading: str, lines: list[str], colour: str) -> views.View:
        return views.note(heading, formatted("\n".join(lines)), colour)

    boxes = [box("Problems with the hand-in", row.problems, views.ORANGE)] * bool(row.problems)
    blank = [mark for mark in row.marks if mark.status == "not started"]
    for mark in row.marks:
        if mark not in blank[1:]:
            boxes.append(box(mark.headline, mark.remarks, COLOURS.get(mark.status, views.BLUE)))
    if others := ", ".join(mark.exercise for mark in blank[1:]):
        boxes.append(box(f"Not started either: {others}.", [], views.BLUE))
    if row.notes:
        boxes.append(box("Cells that did not run through", row.notes, views.ORANGE))
    return views.stack(*boxes, f"**Next:** {next_step(row)}")


def as_text(row: Row) -> str:
    return _printable(f"{_title(row)}\n{_feedback(row).plain()}")


def as_table(rows: list[Row]) -> str:
    """A class's totals, for the terminal."""
    lines = [
        f"{row.total:>4} / {row.out_of}  {row.student}"
        + (f"  ({'; '.join(row.problems)})" if row.problems else "")
        for row in rows
    ]
    troubled = sum(bool(row.problems) for row in rows)
    return _printable("\n".join([*lines, f"{len(rows)} hand-ins, {troubled} with a problem."]))


def as_html(row: Row) -> str:
    title = escape(_title(row))
    head = f'<meta charset="utf-8"><title>{title}</title><style>{PAGE_STYLE}</style>'
    body = f"<h1>{title}</h1>{_feedback(row).html()}"
    return _printable(
        f'<!doctype html>\n<html lang="en"><head>{head}</head><body>{body}</body></html>\n'
    )


def page_names(students: list[str]) -> list[str]:
    """A file name for each student that any system allows, and that differs in more than case."""
    names: list[str] = []
    taken = {"con", "prn", "aux", "nul"}
    for student in students:
        name = stem = re.sub(r"[^\w .()-]", "_", student).strip(" .")[:60] or "_"
        copy = 1
        while name.casefold() in taken:
            copy += 1
            name = f"{stem}-{copy}"
        taken.add(name.casefold())
        names.append(f"{name}.html")
    return names
