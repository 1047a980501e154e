"""Many cases share one build. Each has a line that is marked with what it should be told."""

import re


def marks(source):
    """The words after each `// <-`, by line."""
    found = (re.search(r"// <- (.*)", line) for line in source.split("\n"))
    return {number: mark[1] for number, mark in enumerate(found, 1) if mark}


def cases(source):
    """For each marked line: the number of the `case` that it is in, the line, and its words."""
    lines = source.split("\n")
    return [
        (int(re.findall(r"case (\d+):", "\n".join(lines[:line]))[-1]), line, words)
        for line, words in marks(source).items()
    ]


def reason(error):
    """An error's own words, without the line that it quotes."""
    return str(error).partition("\n")[0]
