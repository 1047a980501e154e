"""Making hand-ins, and grading them."""

import io
import json
import zipfile

from npulab.cli import main
from npulab.course.grading import outputs, sandbox
from npulab.course.grading.classes import find_hand_ins, is_class

FULL = [2, 2, 4, 1]
NAME = "90_sample.ipynb"
OPEN = [] if sandbox.available() else ["--no-sandbox"]


def edited(content, *edits, first=(), last=()):
    """The notebook with text replaced in its cells, and with more cells at its start and end."""
    notebook = json.loads(content)
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
    for old, new in edits:
        assert any(old in cell["source"] for cell in notebook["cells"]), old
        for cell in notebook["cells"]:
            cell["source"] = cell["source"].replace(old, new)
    before, after = ([{"cell_type": "code", "source": s} for s in more] for more in (first, last))
    notebook["cells"] = before + notebook["cells"] + after
    return json.dumps(notebook, ensure_ascii=False).encode()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def grade(tmp_path, contents, *options):
    """Grades a class, and returns its rows by student."""
    folder = write(tmp_path / "class", contents)
    words = ["grade", str(folder), "--json", str(tmp_path / "marks.json"), *OPEN, *options]
    assert main(words) == 0
    return {row.student: row for row in outputs.read_json(tmp_path / "marks.json")}


def hand_ins(folder, as_class=None, canvas=None):
    """What the grader finds in a folder, by student."""
    as_class = is_class(folder) if as_class is None else as_class
    return {one.student: one for one in find_hand_ins([folder], as_class, canvas=canvas)}


def points(row):
    return [mark.points for mark in row.marks]
