"""The language in which the course speaks to a learner. English is the source of the others."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

LANGUAGES = ("en", "zh")
LANGUAGE_VARIABLE = "NPULAB_LANG"
LOCALES = Path(__file__).resolve().parent / "locales"  # a folder of .po files for each language
RECORD = ".npulab.json"  # in a learner's folder: its language, and the files that it was given
FINDINGS = "findings"  # the catalogue of the findings' templates, which is read on its own
_ENGLISH = ContextVar("english", default=False)


def language_of(folder: Path) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        language = json.loads((folder / RECORD).read_bytes())["language"]
        return language if language in LANGUAGES else None
    return None


def current_language() -> str:
    """That of the variable, or else of the copy of the course in which this process runs."""
    if _ENGLISH.get():
        return "en"
    here = Path(os.path.abspath(""))
    found = filter(None, map(language_of, (here, *here.parents)))
    return os.environ.get(LANGUAGE_VARIABLE) or next(found, "en")


@cache
def _read(folder: Path, name: str) -> dict[str, str]:
    from babel.messages.pofile import read_po

    known: dict[str, str] = {}
    apart = set(folder.glob(f"{FINDINGS}.po"))
    for file in sorted(apart if name == FINDINGS else set(folder.glob("*.po")) - apart):
        with file.open("rb") as stream:
            # Where the English has changed since, it is shown: a stale translation could be false.
            fresh = (m for m in read_po(stream) if m.id and m.string and not m.fuzzy)
            known |= {str(message.id): str(message.string) for message in fresh}
    return known


def translations(language: str, name: str = "") -> dict[str, str]:
    return {} if language == "en" else _read(LOCALES / language, name)


@contextmanager
def in_english() -> Iterator[None]:
    """For a tool that borrows a check's sentences: its messages and their findings stay English."""
    token = _ENGLISH.set(True)
    try:
        yield
    finally:
        _ENGLISH.reset(token)


def _(template: str) -> str:
    """A whole sentence, with named fields for `str.format`, in the learner's language."""
    return translations(current_language()).get(template, template)
