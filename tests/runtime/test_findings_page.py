"""docs/findings.md, run: each kernel gives its finding, and its mend makes it clean."""

import linecache
import re
from pathlib import Path

import pytest

import npulab
from npulab import language, views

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


@pytest.mark.parametrize("kind", EXAMPLES)
def test_the_example_reads_as_chinese_in_that_edition(kind, monkeypatch):
    monkeypatch.setenv(language.LANGUAGE_VARIABLE, "zh")
    (finding,) = findings_of(EXAMPLES[kind]["python"])
    heading, words, *quoted = views.finding(finding).plain().split("\n")
    assert heading == f"{'错误' if finding.severity == 'error' else '警告'}：{kind}"
    assert words.startswith("单元格 2 第 ")
    assert not re.search(r"\b(the|an?|is|of|to|in|on|at|and|or|bytes?|core|line)\b", words)
    numbers = re.compile(r"\d+")
    assert {*numbers.findall(words)} == {*numbers.findall(finding.message.split("\n")[0])}
    assert quoted[0].partition("| ")[2] in finding.message
    assert str(finding).startswith(f"{kind}: {words}")
