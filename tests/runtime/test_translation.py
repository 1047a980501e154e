"""Findings in Chinese: the simulator's words change, and the learner's do not."""

import re

import pytest

from npulab import language
from npulab.ascendc.language.names import reword
from npulab.runtime.findings import translated
from npulab.runtime.sites import without_comment

HEAD, CHINESE_HEAD = (
    "cell 5, line 19 in add, vector core 0: ",
    "单元格 5 第 19 行，函数 add，Vector核 0：",
)
TEMPLATES = language.translations("zh", language.FINDINGS)


def chinese(words):
    return translated(HEAD + words, "zh").removeprefix(CHINESE_HEAD)


def in_cpp(message):
    return reword(message, frozenset({"what", "cast"}))  # these begin phrases, and no message


@pytest.mark.parametrize("wording", [str, in_cpp], ids=["Python", "C++"])
def test_each_template_is_recognised(wording):
    missed = []
    for english, other in TEMPLATES.items():
        if len(re.findall(r"[a-z]{2,}", english)) > 2 and english != other:
            message = wording(re.sub(r"\{([a-z])\}", r"\g<1>7", english) + ".")
            if not chinese(message).endswith("。"):
                missed.append(message)
    assert not missed, "\n".join(missed)


def test_names_are_spelt_as_in_the_kernels_language():
    message = "deque on x, which is empty. Call init_buffer first."
    assert chinese(message) == "对空队列 x 调用了 deque。请先调用 init_buffer。"
    assert chinese(reword(message)) == "对空队列 x 调用了 DeQue。请先调用 InitBuffer。"


def test_a_sentence_with_no_template_stays_english():
    unknown = "Look at the end of the world, and at bytes 1 to 2."
    assert chinese(f"Cast first. {unknown}") == f"请先做精度转换。{unknown}"


@pytest.mark.parametrize(
    ("message", "own"),
    [
        ("deque on {}, which is empty.", "vector"),
        ("deque on {}, which is empty.", "writing"),
        ("an assertion fails: {}.", "a and b or c"),
        ("add needs an integer for count, not {}.", "'a queue. Cast first. {a}'"),
        ("flag V_S 0 is set again while it is still up from {}.", "notes on add.py:3"),
    ],
)
def test_the_learners_text_stays(message, own):
    assert own in chinese(message.format(own))
    assert chinese(message.format(own)).endswith("。")


def test_quoted_code_stays():
    line, call = '    19 | print("Error: Cast first.")', 'f("cell 1, line 2: a to b")'
    message = (
        f"a to b.py:19 in add, on the host: Cast first.\n{line}\n   | called from f.py:2: {call}"
    )
    assert translated(message, "zh").split("\n") == [
        "a to b.py:19，函数 add，Host 侧：请先做精度转换。",
        line,
        f"   | 调用自 f.py:2: {call}",
    ]


def test_a_quoted_line_loses_only_its_comment():
    assert (
        without_comment("""f("#", '#', 7 // 2)  # it's why""", "#") == """f("#", '#', 7 // 2)  """
    )
    assert without_comment('f("//\\""); // why', "//") == 'f("//\\""); '
