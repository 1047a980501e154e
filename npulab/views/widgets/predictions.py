"""A question that the reader answers before seeing the result."""

from __future__ import annotations

from collections.abc import Mapping

from npulab.language import _
from npulab.views import markup
from npulab.views.display import stack
from npulab.views.style import GREEN, ORANGE, PURPLE
from npulab.views.view import View

RESULT = "What happens"  # a translated notebook leaves what follows these words as it is


def predict(
    question: str, choices: Mapping[str, str], *, answer: str, result: object = None
) -> View:
    """A question whose choices unfold, when clicked, to say whether they are right and why.

    `choices` maps each choice to its reason: why it is right, or why it tempts. `result` is
    anything that `show` takes, and stays folded under the choices. It is plain HTML, so it works
    with no kernel, in an untrusted notebook and on the web.
    """
    if not isinstance(choices, Mapping) or len(choices) < 2:
        raise ValueError("give predict two choices or more, as a dict from each to its reason")
    if answer not in choices:
        raise ValueError(f"the answer {answer!r} is not among the choices {list(choices)}")
    parts = [markup.text(_("Choose an answer before you go on."))]
    for choice, reason in choices.items():
        verdict, colour = (_("Yes."), GREEN) if choice == answer else (_("No."), ORANGE)
        parts.append(markup.folded(_(str(choice)), markup.note(verdict, _(reason), colour)))
    body = markup.Stack(parts, gap_px=4)
    heading = _("Predict: {question}").format(question=_(question))
    box = markup.note(heading, body, PURPLE, css_class="npulab-predict")
    return box if result is None else stack(box, markup.folded(_(RESULT), stack(result)))
