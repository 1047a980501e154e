"""Errors as boxes, and what a saved notebook keeps."""

import numpy as np
import pytest
from views.kernels import run_stream, stream

from npulab import KernelError, asc, views
from npulab.views.notebook import WIDGET_MIME, drop_widgets


def test_an_error_or_an_interrupt_shows_once_as_a_box_with_a_one_line_traceback(capsys):
    @asc.jit
    def stopped(n: int):
        raise KeyboardInterrupt

    x = np.zeros(65536, np.float16)
    for launch, words in (
        (lambda: stream[1](x, x.copy(), 65536, 65536, 2, 1, 0, "plain"), "Error: capacity\n"),
        (lambda: stopped[1](1), ": raise KeyboardInterrupt\n"),
    ):
        with pytest.raises((KernelError, KeyboardInterrupt)) as caught:
            launch()
        assert len(caught.value._render_traceback_()) == len(caught.value._render_traceback_()) == 1
        assert capsys.readouterr().out.count(words) == 1


def test_expect_error_shows_the_finding_and_insists_on_it(capsys):
    with views.expect_error("capacity"):
        run_stream(n=65536, tile=65536)
    assert capsys.readouterr().out.startswith("Error: capacity (on purpose")
    with pytest.raises(KernelError), views.expect_error("race"):
        run_stream(n=65536, tile=65536)
    with pytest.raises(AssertionError, match="ran cleanly"), views.expect_error():
        run_stream(n=4096)


def test_saving_drops_our_widgets_and_no_others():
    ours = views.live_timeline(run_stream())._repr_mimebundle_()
    theirs = {WIDGET_MIME: {}, "text/plain": "IntSlider()"}
    cells = [{"outputs": [{"data": ours}, {"data": theirs}, {"text": "a stream"}]}, {}]
    drop_widgets({"type": "notebook", "content": {"cells": cells}})
    assert WIDGET_MIME in theirs and WIDGET_MIME not in ours
    assert "<img" in ours["text/html"]
