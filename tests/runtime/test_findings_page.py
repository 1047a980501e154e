"""docs/findings.md, run: each kernel gives its message, and its mend makes it clean."""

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
def test_the_example_gives_its_message_and_its_mend_works(kind):
    example = EXAMPLES[kind]
    (finding,) = findings_of(example["python"])
    shown = re.escape(" ".join(example["text"].split())).replace(re.escape("..."), ".*")
    assert re.fullmatch(shown, " ".join(str(finding).split())), str(finding)
    assert f"[`{kind}`](#{finding.kind}) | {finding.severity} |" in INTRODUCTION
    assert findings_of(patched(example["python"], example["diff"])) == []


def test_every_kind_in_the_table_has_an_example():
    assert re.findall(r"^\| \[`(.*?)`", INTRODUCTION, re.MULTILINE) == list(EXAMPLES)
