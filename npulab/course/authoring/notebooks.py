"""Reading, writing and executing notebooks so that the same content gives the same bytes."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from npulab.course import catalog
from npulab.course.material import write_text
from npulab.views.notebook import WIDGET_MIME

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
KEPT_METADATA = {"tags", "jupyter"}
# Without comment_magics, jupytext takes a comment such as "# copy in" for a shell command.
DRAFT_FORMAT = {
    "extension": ".py",
    "format_name": "percent",
    "comment_magics": False,
    "notebook_metadata_filter": "-all",
    "cell_metadata_filter": "tags,jupyter,-all",
}


class AuthoringError(ValueError):
    """A notebook or a definition breaks one of the conventions in docs/extending.md."""


def read(path: Path) -> NotebookNode:
    return nbformat.reads(path.read_text(encoding="utf-8"), as_version=4)


def as_text(notebook: NotebookNode) -> str:
    return nbformat.writes(notebook) + "\n"


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def assemble(cells: list[NotebookNode]) -> NotebookNode:
    """A notebook whose cell ids follow from each cell's nbgrader id, or else from its text."""
    seen: Counter[str] = Counter()
    for cell in cells:
        digest = hashlib.sha256(cell.source.encode()).hexdigest()[:8]
        name = cell.metadata.get("nbgrader", {}).get("grade_id", digest)
        seen[name] += 1
        cell.id = name if seen[name] == 1 else f"{name}-{seen[name]}"
    return nbformat.v4.new_notebook(cells=cells, metadata=nbformat.from_dict(METADATA))


def import_draft(draft: Path, notebook: Path) -> None:
    """Turns a jupytext percent script into a notebook without outputs, formatted by ruff."""
    import jupytext

    cells = jupytext.reads(draft.read_text(encoding="utf-8"), fmt=dict(DRAFT_FORMAT)).cells
    for cell in cells:
        cell.metadata = {key: cell.metadata[key] for key in cell.metadata.keys() & KEPT_METADATA}
        if cell.source.startswith("views.predict("):  # its source gives the answer away
            cell.metadata["jupyter"] = {"source_hidden": True}
    write_text(notebook, as_text(assemble(cells)))
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", notebook], check=False)
    write_text(notebook, as_text(assemble(read(notebook).cells)))


def export_draft(notebook: Path, draft: Path) -> None:
    import jupytext

    write_text(draft, jupytext.writes(read(notebook), fmt=dict(DRAFT_FORMAT)))


def execute(notebook: NotebookNode, folder: Path) -> NotebookNode:
    """Runs the notebook in a new kernel, and keeps only the outputs that every run repeats."""
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError

    client = NotebookClient(
        notebook,
        timeout=600,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(folder)}},
        extra_arguments=["--HistoryManager.enabled=False", "--log-level=ERROR"],
    )
    try:
        definitions = os.pathsep.join(map(str, catalog.folders()[1:]))
        client.execute(
            env=os.environ | {catalog.FOLDERS_VARIABLE: definitions, "TQDM_DISABLE": "1"}
        )
    except CellExecutionError as error:
        raise AuthoringError(str(error)) from None
    for cell in code_cells(notebook):
        for output in cell.outputs:
            output.get("data", {}).pop(WIDGET_MIME, None)  # its model id is random
    return assemble(notebook.cells)


def output_problems(notebook: NotebookNode) -> list[str]:
    """What saved outputs must not hold: stray warnings, and anything tied to one machine."""
    local = [sys.prefix, sys.base_prefix, str(Path(__file__).parents[2])]
    marks = [json.dumps(path)[1:-1] for path in local] + ["ipykernel_", " at 0x", WIDGET_MIME]
    problems = []
    for number, cell in enumerate(code_cells(notebook), 1):
        text = json.dumps(cell.outputs)
        problems += [f"code cell {number} shows {mark!r}" for mark in marks if mark in text]
        if any(output.get("name") == "stderr" for output in cell.outputs):
            problems.append(f"code cell {number} writes to stderr")
    return problems
