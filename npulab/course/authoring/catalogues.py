"""The gettext catalogues of a language: what goes in them, and whether they still hold."""

from __future__ import annotations

import ast
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from itertools import chain, filterfalse
from pathlib import Path

from babel.messages import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po, write_po

from npulab import language
from npulab.course import catalog
from npulab.course.authoring import notebooks
from npulab.course.install.edition import FIELD, comments, paragraphs
from npulab.course.material import Course, lesson_id, write_bytes
from npulab.course.saved import HEADLINE
from npulab.language import FINDINGS
from npulab.tools.cells import python_of
from npulab.views.widgets import predictions

SHARED = "course"  # the index, the reports' sentences, and what several lessons say
PACKAGE = Path(language.__file__).parent
# What a translation must keep, in the order in which each is taken out of the text.
KEPT = {
    "code": re.compile(r"`[^`]+`"),
    "formula": re.compile(r"\$\$[^$]+\$\$|\$[^$]+\$"),
    "link": re.compile(r"(?<=\])\([^)\s]+\)|https?://[!-(*-~]+(?<![.,;>])"),
    "field": FIELD,
    "number": re.compile(r"[0-9]+(?:[.,][0-9]+)*"),
}
# The files whose strings make up findings, and what tells a phrase there from a list of names.
_RAISING = re.compile(
    r"(ops|library|runtime|ascendc/running)/(?!run\.|findings|matmul/host)"
    r"|ascendc/(language/(adapters|\w+_forms)|host/acl)|asc/arguments|verify/mirrors"
)
_SMALL = "an?|the|of|to|is|its|no|not|at|in|by|for|that|which|with|has|after|only|and|or|as|from"
_PHRASE = re.compile(rf"^[A-Z][a-z]+ |\0,? [a-z]+( |$)|(^| )({_SMALL}) ")
_STOP = re.compile(r"\.(?: |\0?$)|^\0 (?=[A-Z][a-z]+ the )")
_FORMULA = re.compile(r"^<|^dst|^[^\0]*\bsrc\d?\b(?!\0)")  # an instruction's docstring, or a repr


def _strings(node: ast.AST) -> Iterator[str]:
    """With a NUL for each field, and without docstrings and the messages of exceptions."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(str(v.value) if isinstance(v, ast.Constant) else "\0" for v in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    for child in ast.iter_child_nodes(node):
        is_part = isinstance(node, ast.Expr | ast.JoinedStr) and isinstance(child, ast.Constant)
        yield from () if is_part or isinstance(node, ast.Raise) else _strings(child)


def _finding_templates(source: str) -> Iterator[str]:
    for text in filterfalse(_FORMULA.search, _strings(ast.parse(source))):
        # A piece such as ", or use a queue" goes on from other words, which become its first field.
        text = re.sub(r"^(?=,| [^A-Z])|(?<= )$|\{\w+\}", "\0", text).strip()
        text = re.sub(r"\0( ?\0)+", "\0", text)
        for sentence in filter(_PHRASE.search, _STOP.split(text)):
            yield reduce(lambda s, name: s.replace("\0", f"{{{name}}}", 1), "abcdefghij", sentence)


def _prediction_strings(source: str) -> Iterator[str]:
    for call in ast.walk(ast.parse(python_of(source))):
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("predict"):
            named = [word.value for word in call.keywords if word.arg in ("question", "choices")]
            for argument in call.args + named:
                texts: list[ast.expr | None] = [argument]
                if isinstance(argument, ast.Dict):
                    texts = list(chain(*zip(argument.keys, argument.values, strict=True)))
                for text in texts:
                    if isinstance(text, ast.Constant) and isinstance(text.value, str):
                        yield text.value


def _english(course: Course) -> Iterator[tuple[str, str, str]]:
    """Each text to translate, with its lesson and the file that it is from."""
    for folder in ("notebooks", "exercises", "solutions"):
        for path in course.notebooks(folder):
            for cell in notebooks.read(path).cells:
                texts = paragraphs(cell.source)
                if cell.cell_type == "code":
                    texts = [*_prediction_strings(cell.source), *comments(cell.source)]
                for text in texts:
                    yield text, lesson_id(path) or SHARED, f"{folder}/{path.name}"
        for path in course.helpers(folder):
            for text in comments(path.read_text("utf-8")) if path.suffix == ".py" else ():
                yield text, SHARED, path.name
    for lesson in course.lessons("solutions"):
        for exercise in catalog.exercises_of(lesson):
            for text in (exercise.title, *exercise.hints):
                yield text, lesson, f"lesson_{lesson}.py"
    yield predictions.RESULT, SHARED, "predictions.py"
    for file, _line, sentence, *_rest in extract_from_dir(PACKAGE, keywords={"_": None}):
        yield str(sentence), SHARED, Path(file).name


def templates(course: Course) -> dict[str, Catalog]:
    """The empty catalogues, by lesson. A text is in one of them only."""
    found = [entry for entry in _english(course) if re.search("[A-Za-z]", entry[0])]
    lessons = Counter(text for text, _lesson in {entry[:2] for entry in found})
    empty: dict[str, Catalog] = {}
    for text, lesson, file in found:
        template = empty.setdefault(lesson if lessons[text] == 1 else SHARED, Catalog())
        # Babel would take "50% of" for a printf field, and hold translations to it.
        template.add(text, locations=[(file, 0)]).flags.clear()
    findings = empty[FINDINGS] = Catalog()
    for path in sorted(PACKAGE.rglob("*.py")):
        if _RAISING.match(path.relative_to(PACKAGE).as_posix()):
            for text in _finding_templates(path.read_text("utf-8")):
                findings.add(text, locations=[(path.name, 0)]).flags.clear()
    return empty


def _found(pattern: re.Pattern[str], text: str) -> set[str]:
    return {" ".join(match[0].split()) for match in pattern.finditer(text)}


def lost(english: str, other: str) -> list[str]:
    """The code, formulas, links, fields and numbers that a translation has changed or dropped."""
    problems, other = [], re.sub(r"![rw]\}", "}", other)
    if english.lstrip().startswith(('"""', "# ", "//")):
        same = [(text.count("\n"), re.findall(r'^(?:#|//)|"""', text)) for text in (english, other)]
        problems += ["a comment keeps its marks and its number of lines"] * (same[0] != same[1])
    was, still = (HEADLINE.match(FIELD.sub(_sample, text)) for text in (english, other))
    if was and not (still and still.groups() == was.groups()):
        problems.append("a headline has a word, a space, {id}, then {earned}, then {marks}")
    for kind, pattern in KEPT.items():
        given, kept = _found(pattern, english), _found(pattern, other)
        # A translator may write "two" as 2, but may add no code, formula, link or field.
        changed = given - kept if kind == "number" else given ^ kept
        problems += [f"the {kind} {item} differs" for item in sorted(changed)]
        english, other = pattern.sub(" ", english), pattern.sub(" ", other)
    return problems


def _sample(field: re.Match[str]) -> str:
    return {"id": "01.1", "earned": "1", "marks": "2"}.get(field[1], "")


def _file(code: str, name: str) -> Path:
    return language.LOCALES / code / (f"{name}.po" if name.isalpha() else f"lesson_{name}.po")


def updated(code: str, name: str, template: Catalog) -> Catalog:
    """The stored catalogue, brought up to date. A changed paragraph keeps its old translation."""
    stored = Catalog(locale=code, fuzzy=False)
    if _file(code, name).exists():
        stored = read_po(io.BytesIO(_file(code, name).read_bytes()))
    for message in stored:
        if message.user_comments and name == FINDINGS:  # added by hand: no one string has it
            template.add(message.id, locations=[("by-hand", 0)])
    stored.update(template, update_creation_date=False)
    stored.header_comment = "# Model-translated. CONTRIBUTING.md says how to correct it."
    stored.project, stored.version, stored.revision_date = "npulab", "", stored.creation_date
    stored.last_translator = stored.language_team = stored.msgid_bugs_address = ""
    for message in stored:
        message.flags &= {"fuzzy"}
        if known := language.translations(code, name).get(str(message.id)):  # from another lesson
            message.string, message.flags, message.previous_id = known, set(), []
    return stored


def problems(stored: Catalog, complete: bool) -> Iterator[str]:
    for message in stored:
        english, other = str(message.id), str(message.string or "")
        if english and (other or complete):
            stale = ["the English is new, or has changed since it was translated"]
            for problem in stale if message.fuzzy or not other else lost(english, other):
                yield f"{message.locations[0][0]}: {' '.join(english.split())[:60]!r}: {problem}"


def maintain(course: Course, code: str, names: list[str], write: bool) -> int:
    """Updates the named catalogues, or all. Returns how many translations no longer hold."""
    empty, count = templates(course), 0
    if unknown := set(names) - empty.keys():
        raise notebooks.AuthoringError(f"no catalogue {min(unknown)}: choose from {sorted(empty)}")
    for name in names or sorted(empty):
        stored = updated(code, name, empty[name])
        if write:
            content = io.BytesIO()
            write_po(
                content,
                stored,
                100,
                ignore_obsolete=True,
                include_previous=True,
                include_lineno=False,
            )
            write_bytes(_file(code, name), content.getvalue())
        done = sum(bool(m.id and m.string and not m.fuzzy) for m in stored)
        print(f"{_file(code, name).name}: {done} of {len(stored)} translated")
        for problem in problems(stored, complete=not write):
            print(f"FAILED {problem}")
            count += 1
    return count
