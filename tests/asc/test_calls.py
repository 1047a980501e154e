"""Every call works by keyword and by position, and every slip is explained."""

import re
import traceback

import numpy as np
import pytest
from ops.calls import labels, with_calls
from ops.kit import f32, full, gm, launch, load, refused, ub

import npulab
from npulab import asc
from npulab.runtime.sites import SIMULATOR_DIRS

EXACT, NO_DTYPE = asc.DataCopyExtParams(1, 20), asc.DataCopyPadExtParams(True, 0, 3, 0)


# Python's and NumPy's own complaints, which name nothing that a learner wrote.
OBSCURE = "truth value|operand type|interpreted as|has no attribute|unhashable|argument must be"


@pytest.mark.parametrize("label", labels())
def test_a_call_works_by_keyword_and_by_position(label):
    def by_keyword(calls):
        function, keywords = calls[label]
        function(**keywords)

    def by_position(calls):
        function, keywords = calls[label]
        function(*keywords.values())

    cycles = with_calls(by_keyword).cycles
    assert with_calls(by_keyword, timing_only=True).cycles == cycles
    assert with_calls(by_position).cycles == cycles


@pytest.mark.parametrize("wrong", [None, 1.5, "text", np.float32, np.ones(8), [0.5, 1]], ids=repr)
def test_a_wrong_argument_is_never_an_obscure_error(wrong):
    messages = []

    def try_all(calls):
        for function, keywords in calls.values():
            for name in keywords:
                try:
                    function(**keywords | {name: wrong})
                except (npulab.KernelError, TypeError) as error:
                    messages.append(str(error))
                asc.set_atomic_none()
                asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        raise StopIteration  # what the launch would find at its end is beside the point

    with pytest.raises(StopIteration):
        with_calls(try_all)
    assert len(messages) > 400
    assert [message for message in messages if re.search(OBSCURE, message)] == []


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda x, t: asc.add(t, t, t), "integer for count"),
        (lambda x, t: asc.add(t, t), r"add\(\) missing .* 'src1'"),
        (lambda x, t: asc.add(t, t, t, length=8), r"add\(\) got an unexpected keyword .*'length'"),
        (lambda x, t: asc.add(t, t, t, 8, count=8), r"add\(\) got multiple values .* 'count'"),
        (lambda x, t: asc.abs(t, t, 8, 1, None, True, 0), r"abs\(\) takes at most 6 positional"),
        (lambda x, t: asc.TQue().init_buf_handle, "pyasc has asc.TQue.init_buf_handle"),
        (lambda x, t: asc.add(t, t, 1.0, 8), "not on float"),
        (lambda x, t: asc.adds(t, t, t, 8), "needs a number"),
        (lambda x, t: asc.abs(t, t, 8, 1), "UnaryRepeatParams"),
        (lambda x, t: asc.cast(t, t, 8), "RoundMode"),
        (lambda x, t: asc.data_copy(t, x, 8), "GlobalTensor for src, but got GlobalAddress"),
        (lambda x, t: asc.data_copy(t, asc.GlobalTensor(), 8), "set_global_buffer"),
        (lambda x, t: asc.data_copy(t, gm(x), asc.DataCopyExtParams()), "data_copy_pad"),
        (lambda x, t: asc.data_copy_pad(t, gm(x), asc.DataCopyExtParams()), "pad_params"),
        (lambda x, t: ub(np.float32, 0), "such as asc.float16"),
        (lambda x, t: asc.data_copy_pad(t, gm(x), EXACT, NO_DTYPE), "type first"),
        (lambda x, t: asc.TPipe().init_buffer(asc.TQue(), 256, 2), "comes before their size"),
        (lambda x, t: np.sum(t), "a tensor is an address"),
        (lambda x, t: t[0:8], "only a start"),
        (lambda x, t: t[4.0:], "offset must be an integer"),
        (lambda x, t: x[0], "set_global_buffer"),
        (lambda x, t: x.shape, "pass lengths"),
        (lambda x, t: t + t, "asc.add"),
        (lambda x, t: 2 * t[0], "get_value"),
        (lambda x, t: gm(x)[0] > 0, "get_value"),
        (lambda x, t: asc.subs, "does not model it .did you mean asc.sub"),
        (lambda x, t: asc.substract, "there is no asc.substract"),
        (lambda x, t: asc.DataCopy, "did you mean asc.data_copy"),
        (lambda x, t: asc.TQue().enqueue(t), "did you mean asc.TQue.enque"),
        (lambda x, t: asc.scatter, "pyasc has asc.scatter, .* docs/api.md"),
        (lambda x, t: t.scatter(), "there is no asc.LocalTensor.scatter"),
        (lambda x, t: asc.BitwiseAnd, "did you mean asc.bitwise_and"),
        (lambda x, t: t.to_file("t.bin"), "pyasc has asc.LocalTensor.to_file"),
        (lambda x, t: t.get_user_tag(), "pyasc has asc.LocalTensor.get_user_tag"),
    ],
)
def test_a_slip_is_explained_on_the_learners_line(slip, words):
    with pytest.raises((npulab.KernelError, TypeError, AttributeError), match=words) as caught:
        launch(lambda x: slip(x, ub(f32, 0, 64)), np.ones(64, np.float32))
    assert not traceback.extract_tb(caught.tb)[-1].filename.startswith(SIMULATOR_DIRS)


def test_advice_fits_the_mistake():
    turned = refused(
        "parameter", lambda x: asc.transpose(ub(f32, 1024), load(x, 256)), full(256, 0)
    )
    assert "Use cast" not in turned.message
    indexed = refused("out-of-bounds", lambda table: load(table + 10 * 8, 8), full(64, 0))
    assert "index" in indexed.message
    assert "shorten" not in indexed.message
    with pytest.raises(TypeError, match="is a vector instruction"):
        launch(lambda x: asc.sqrt(gm(x).get_value(0)), full(8, 4))
