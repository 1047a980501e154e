"""A question whose answer stays folded."""

import re

import pytest

from npulab import views

CHOICES = {"Twice as fast": "Only if both pipes take as long.", "<b>Less</b>": "Copies dominate."}


def test_a_prediction_shows_nothing_of_its_answer_until_it_is_opened():
    def in_sight(answer):
        shown = views.predict("How fast?", CHOICES, answer=answer, result="1.6 times")
        return re.sub(r"</summary>.*?</details>", "", shown.html()), shown.plain()

    first, second = map(in_sight, CHOICES)
    assert first == second
    assert not any(word in text for text in first for word in ("Yes", "dominate", "1.6"))
    assert "<b>Less" not in first[0]


def test_each_choice_opens_on_its_verdict_and_reason():
    html = views.predict("How fast?", CHOICES, answer="<b>Less</b>").html()
    wrong, right = re.findall(r"<details>.*?</details>", html)
    assert "No." in wrong and "both pipes" in wrong
    assert "Yes." in right and "dominate" in right


def test_an_answer_must_be_a_choice():
    with pytest.raises(ValueError, match="not among the choices"):
        views.predict("How fast?", CHOICES, answer="Thrice")
