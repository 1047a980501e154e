"""Writing a run's marks as they come, so that an interruption costs none, old or new."""

from __future__ import annotations

from pathlib import Path

from npulab.course.grading import outputs
from npulab.course.grading.files import is_notebook
from npulab.course.grading.marks import Row, flag_claims
from npulab.course.material import write_bytes, write_text


def unfinished(path: Path) -> Path:
    return path.with_stem(f"{path.stem}.unfinished")


def _try_writing(folder: Path, named: Path) -> None:
    probe = folder / ".npulab-probe"
    try:
        write_bytes(probe, b"\n")
    except OSError as error:
        raise OSError(str(error).replace(str(probe.resolve()), str(named))) from None
    probe.unlink()


class Sheets:
    """The CSV, the JSON and the pages. An earlier run's file stays until this run is complete."""

    def __init__(self, csv: Path | None, json: Path | None, html: Path | None) -> None:
        self._csv, self._json, self._html = csv, json, html
        self._meanwhile: dict[Path, Path] = {}
        for path, suffix in ((csv, ".csv"), (json, ".json")):
            if path is None:
                continue
            fits = path.is_file() and path.suffix.lower() == suffix and not is_notebook(path.name)
            if path.exists() and not fits:
                raise ValueError(f"will not write marks over {path}: give a {suffix} file")
            _try_writing(path.parent, path)
            self._meanwhile[path] = unfinished(path) if path.exists() else path
        if html:
            _try_writing(html, html)

    def stored(self) -> dict[str, Row]:
        """The rows of earlier runs, by fingerprint."""
        files = [self._json, unfinished(self._json)] if self._json else []
        rows = (row for file in files if file.exists() for row in outputs.read_json(file))
        return {row.fingerprint: row for row in rows}

    def aside(self) -> list[Path]:
        """Where an interrupted run's marks are, if not in the files that were asked for."""
        return [side for path, side in self._meanwhile.items() if side != path and side.exists()]

    def save(self, students: list[str], rows: dict[int, Row], new: list[int]) -> None:
        flag_claims(done := [rows[place] for place in sorted(rows)])
        waiting = [student for place, student in enumerate(students) if place not in rows]
        if self._json:
            self._write(self._json, outputs.as_json(done, not waiting), not waiting)
        if self._csv:
            self._write(self._csv, outputs.as_csv(done, waiting), not waiting)
        if self._html:
            pages = outputs.page_names(students)
            for place in new:
                write_text(self._html / pages[place], outputs.as_html(rows[place]))

    def _write(self, path: Path, text: str, complete: bool) -> None:
        write_text(path if complete else self._meanwhile[path], text)
        if complete:
            unfinished(path).unlink(missing_ok=True)
