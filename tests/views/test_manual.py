"""Every name that the manual's tables of calls show is there."""

import re
from operator import attrgetter
from pathlib import Path

from npulab import views

MANUAL = (Path(__file__).parents[2] / "docs" / "views.md").read_text("utf-8")


def test_the_calls_of_the_manual_exist():
    tables = "\n".join(re.findall(r"\| Call \|.*?\n\n", MANUAL, re.DOTALL))
    calls = " ".join(re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE))
    names = set(re.findall(r"(?:^| )`(?:with )?([\w.]+)", calls)) - {"run"}
    assert len(names) > 60
    for name in names:
        assert attrgetter(name)(views) is not None
