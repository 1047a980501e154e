"""docs/findings.md, run: each kernel gives its finding, and its mend makes it clean."""

import linecache
import re
from pathlib import Path

import pytest

import npulab

PAGE = (Path(__file__).parents[2] / "docs" / "findings.md").read_text("utf-8")
INTRODUCTION, *SECTIONS = PAGE.split("\n## ")


def blocks(text):
    return dict(re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL))


EXAMPLES = {text.split()[0]: blocks(text) for text in SECTIONS if "```" in text}


def findings_of(source):
    names, file = {}, "<cell 2>"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    exec(blocks(INTRODUCTION)["python"], names)
    try:
        with npulab.simulate() as run:
            exec(compile(source, file, "exec"), names)
    except npulab.KernelError as error:
        return [error.finding]
    return run.findings


def patched(source, diff):
    lines = diff.splitlines(True)
    old, new = ("".join(line[1:] for line in lines if line[0] != mark) for mark in "+-")
    assert source.count(old) == 1
    return source.replace(old, new)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_the_example_gives_its_finding_and_its_mend_works(kind):
    example = EXAMPLES[kind]
    (finding,) = findings_of(example["python"])
    if "text" in example:
        assert example["text"].split() == str(finding).split()
    assert finding.kind == kind
    assert (f"`{kind}`" in INTRODUCTION) == (finding.severity == "warning")
    assert findings_of(patched(example["python"], example["diff"])) == []
