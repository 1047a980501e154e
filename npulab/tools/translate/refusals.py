"""What pyasc says when it refuses a kernel that npulab runs, and what to write instead."""

from __future__ import annotations

import re

# Seen with pyasc 1.1.1. The first pattern that matches gives the advice.
ADVICE = {
    r"(Break|Continue) syntax": r"pyasc has no \1 statement. Put the rest of the loop under an if.",
    r"Lambda syntax|Nested functions": "pyasc has no inner functions. Make it an @asc.jit helper "
    "at the top level.",
    r"(\w+) syntax is not supported": r"pyasc cannot translate this Python (\1). Use plain loops, "
    "ifs and numbers.",
    r"Return statement": "pyasc allows a return only at a function's end.",
    r"NameError: print ": "pyasc has no print. Use asc.printf.",
    r"NameError: (min|max|abs) ": r"pyasc has no built-in \1. Use an if.",
    r"NameError: (\w+) ": r"pyasc forgets \1 at the end of the if or loop that first sets it. Set "
    "it before.",
    r"'(\w+)' was re-assigned": r"\1 is a constant on one path and a run-time value on another. "
    "Make it a run-time value on both.",
    r"__not__": "pyasc has no `not` for a ConstExpr. Give the switch the opposite meaning.",
    r"KeyError: '(\w+)'": r"pyasc loses \1 if another helper calls it first. Call it from the "
    "kernel first.",
    r"(?s)No viable candidates.*TQueBind, int": "pyasc's init_buffer takes no TQueBind. Use two "
    "TQues.",
    r"MmadParams has lost": "pyasc drops all of an MmadParams in silence, unless it names "
    "unit_flag, cmatrix_source and cmatrix_init_val. Give all three as keywords.",
    r"get_i8": "pyasc takes no constant repeat count of 128 or more. Pass it as a run-time int.",
    r"materialization: NoneType": "pyasc cannot pass None to a helper. Pass a number.",
    r"'bfloat16' not understood": "pyasc has no bfloat16. Write this kernel in C++.",
    r"materialization: Value": "pyasc cannot negate what get_value returns. Multiply it by -1.",
    r"Unsupported function referenced: <built-in function (\w+)": r"pyasc cannot call \1 in a "
    "kernel. Compute it on the host, or with a vector instruction.",
    r"module 'asc[\w.]*' has no attribute '(\w+)'": r"pyasc has no \1, though Ascend C may. Write "
    "this kernel in C++.",
    r"Failed to run passes": "pyasc compiles a helper for one dtype and one queue position only. "
    "Write a helper for each, and call set_bias where the Matmul is made.",
    r"pyasc crashed": "pyasc crashed, as it does when a loop's variable reuses a name from before "
    "the loop. Give it a name of its own.",
}


def explain(said: str, line: str) -> str:
    found = ((re.search(pattern, said), advice) for pattern, advice in ADVICE.items())
    text = next((match.expand(advice) for match, advice in found if match), f"pyasc says: {said}")
    return f"{text}\n    | {line}" if line else text
