"""Grades a generated class twice, and checks its marks against how each hand-in was made.

python benchmarks/grading/run.py [--students 300] [--jobs 2] [--keep DIR]
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

from nbformat import v4

from npulab.course.authoring import notebooks
from npulab.course.authoring.solutions import Solution
from npulab.course.material import installed_course, write_bytes

LESSON = "01"
# How many in a hundred hand in each kind.
KINDS = {
    "right": 40,
    "wrong": 18,
    "slow": 14,
    "syntax error": 8,
    "failing scratch cell": 6,
    "untouched": 5,
    "damaged file": 4,
    "endless scratch cell": 3,
    "endless answer": 2,
}


def slower(starter: str) -> str:
    """Right and safe, but not the starter's run: it launches its kernel twice."""
    return re.sub(r"^    \w+\[.*\)$", r"\g<0>\n\g<0>", starter, flags=re.MULTILINE)


def make_notebook(solution: Solution, kind: str, number: int) -> tuple[bytes, int]:
    """A hand-in of that kind, and the total that it must get."""
    sections = list(solution.sections.values())
    answers = {
        section.answer.id: section.answer.source.replace("### BEGIN SOLUTION", "")
        for section in sections
    }
    total = sum(len(section.exercise.marks) for section in sections)
    scratch = f"learner = {number}"  # no two hand-ins are alike
    first = sections[0]
    spoiled = {
        "wrong": first.answer.source.replace("asc.sub(", "asc.add("),
        "syntax error": f"{first.answer.source}\n)",
        "endless answer": f"def {first.exercise.answer}(*_):\n    while True: pass",
    }
    if kind in spoiled:
        answers[first.answer.id] = spoiled[kind]
        total -= len(first.exercise.marks)
    elif kind == "slow":
        budget = next(section for section in sections if section.exercise.budget)
        answers[budget.answer.id] = slower(budget.starter)
        total -= 2
    elif kind == "untouched":
        answers, total = {}, 0
    elif kind == "failing scratch cell":
        scratch += "\n%matplotlib inline\nname = input()\n1 / 0"
    elif kind == "endless scratch cell":
        scratch += "\nwhile True: pass"

    notebook = solution.exercise_notebook()
    for cell in notebook.cells:
        cell.source = answers.get(cell.id, cell.source)
    notebook.cells.insert(3, v4.new_code_cell(scratch))
    content = notebooks.as_text(notebook).encode()
    return (content[: len(content) // 2], 0) if kind == "damaged file" else (content, total)


def make_class(folder: Path, students: int) -> dict[str, tuple[str, int]]:
    """Writes the hand-ins, and returns each student's kind and total."""
    solution = Solution(installed_course().find(LESSON, "solutions"))
    rng = random.Random(0)
    shares = [kind for kind, share in KINDS.items() for _ in range(share)]
    kinds = [shares[((number + 1) * 100 - 1) // students] for number in range(students)]
    rng.shuffle(kinds)
    folder.mkdir(parents=True)
    expected = {}
    for number, kind in enumerate(kinds):
        student = f"{rng.choice(['student', '学生'])} {number:03}"
        content, total = make_notebook(solution, kind, number)
        name = rng.choice([solution.path.name, "homework (1).ipynb", "第一周/作业.ipynb"])
        if rng.random() < 0.5:
            write_bytes(folder / student / name, content)
        else:
            with zipfile.ZipFile(folder / f"{student}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(name, content)
        expected[student] = kind, total
    return expected


def grade(folder: Path, name: str, jobs: int) -> list[dict]:
    command = [sys.executable, "-m", "npulab.cli", "grade", "class", "--jobs", str(jobs)]
    command += ["--json", f"{name}.json", "--csv", f"{name}.csv", "--html", name, "--seed", "own"]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    print(f"{name} pass: {time.perf_counter() - start:.0f} s with {jobs} jobs")
    return json.loads((folder / f"{name}.json").read_bytes())["students"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=300)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a new folder for the class and its marks")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        expected = make_class(folder / "class", options.students)
        counts = Counter(kind for kind, _ in expected.values())
        print(", ".join(f"{count} {kind}" for kind, count in counts.most_common()), flush=True)
        first, second = (grade(folder, name, options.jobs) for name in ("first", "second"))
    totals = {row["student"]: row["total"] for row in first}
    misses = [student for student, (_, total) in expected.items() if totals.get(student) != total]
    for student in misses:
        print(f"{student} got {totals.get(student)}, and was made as {expected[student]}")
    print(f"{len(expected) - len(misses)} of {len(expected)} totals are as expected")
    print(f"the two passes {'agree' if first == second else 'DIFFER'}")
    return int(bool(misses) or first != second)


if __name__ == "__main__":
    sys.exit(main())
