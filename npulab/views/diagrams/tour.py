"""The drawings of the tour: the chip, a training step as operators, and the map of CANN."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from npulab.machine.device import Device, get_device
from npulab.profile.formats import format_bytes
from npulab.views.canvas import Canvas, Point
from npulab.views.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MARGIN,
    MUTED,
    ORANGE,
    PANEL,
    PAPER,
    PURPLE,
    SKY,
    WIDTH,
    tint,
    wrap,
)
from npulab.views.view import Picture

_MEMORY, _SCALAR = tint(SKY, 0.65), tint(GREY, 0.6)
_CUBE, _VECTOR = tint(ORANGE, 0.5), tint(GREEN, 0.6)

_Box = tuple[float, float, float, float]  # x, y, width, height


def _card(canvas: Canvas, box: _Box, name: str, detail: str, fill: str) -> None:
    """A box with a bold name above smaller words."""
    x, y, width, height = box
    canvas.rect(*box, fill, stroke=GREY, radius=5)
    lines = wrap(detail, width - 10, 11.5) if detail else []
    top = y + (height - 17 - 14.4 * len(lines)) / 2
    canvas.text(x + width / 2, top + 8, name, size=13, bold=True, anchor="middle")
    middle = top + 18 + 7.2 * len(lines)
    canvas.text(x + width / 2, middle, "\n".join(lines), size=11.5, anchor="middle")


def _pipe(canvas: Canvas, points: Sequence[Point], name: str = "", at: Point = (0, 0)) -> None:
    canvas.arrow(points, BLUE, width=2.5)
    canvas.text(*at, name, size=13, colour=BLUE, bold=True, anchor="middle")


def _core_frame(canvas: Canvas, top: float, height: float, name: str, count: int) -> None:
    """A pile of frames, which stands for many cores, with the scalar unit that each has."""
    for shift in (8, 4, 0):
        canvas.rect(226 + shift, top - shift, 510, height, PANEL, stroke=GREY, radius=8)
    canvas.text(240, top + 21, f"{name}, one of {count}", size=14, bold=True)
    _card(canvas, (500, top + 10, 224, 40), "Scalar unit: S", "steers the other pipes", _SCALAR)


def _draw_cube_core(canvas: Canvas, device: Device) -> None:
    _core_frame(canvas, 56, 204, "Cube core", device.cube_cores)
    _card(canvas, (270, 118, 76, 100), "L1", format_bytes(device.l1_bytes), _MEMORY)
    _pipe(canvas, [(190, 168), (270, 168)], "MTE2", (248, 153))
    for y, name, size_bytes in ((118, "L0A", device.l0a_bytes), (174, "L0B", device.l0b_bytes)):
        _card(canvas, (406, y, 68, 44), name, format_bytes(size_bytes), _MEMORY)
        _pipe(canvas, [(346, y + 22), (406, y + 22)])
        canvas.arrow([(474, y + 22), (500, y + 22)], INK)
    canvas.text(376, 168, "MTE1", size=13, colour=BLUE, bold=True, anchor="middle")
    _card(canvas, (500, 118, 126, 100), "Cube unit: M", "multiplies matrices", _CUBE)
    canvas.arrow([(626, 168), (652, 168)], INK)
    _card(canvas, (652, 138, 72, 60), "L0C", format_bytes(device.l0c_bytes), _MEMORY)
    _pipe(canvas, [(688, 198), (688, 244), (190, 244)], "FIX", (248, 231))


def _draw_vector_core(canvas: Canvas, device: Device) -> None:
    _core_frame(canvas, 284, 166, "Vector core", device.vector_cores)
    unified = f"Unified Buffer\n{format_bytes(device.ub_bytes)}"
    _card(canvas, (270, 346, 204, 90), "UB", unified, _MEMORY)
    _pipe(canvas, [(190, 372), (270, 372)], "MTE2", (248, 357))
    _pipe(canvas, [(270, 420), (190, 420)], "MTE3", (248, 405))
    work = "adds, multiplies, takes exp and more, on many values at once"
    _card(canvas, (500, 346, 224, 90), "Vector unit: V", work, _VECTOR)
    canvas.arrow([(474, 376), (500, 376)], INK)
    canvas.arrow([(500, 406), (474, 406)], INK)


def chip_diagram(device: str | Device = "910B1") -> Picture:
    """The units, memories and pipes of a chip, with the device's sizes."""
    device = get_device(device)
    alt = (
        f"The {device.name}. GM and L2 are shared. A cube core loads into L1, then L0A and L0B, "
        "and stores from L0C. A vector core loads into UB and stores from it."
    )
    title = f"Inside the {device.name}: where data lives, and how it moves"
    canvas = Canvas(WIDTH, 492, title, alt=alt)
    _draw_cube_core(canvas, device)
    _draw_vector_core(canvas, device)
    hbm = f"global memory, in HBM\n\nup to\n{device.hbm_tb_per_s:g} TB/s"
    _card(canvas, (MARGIN, 48, 82, 402), "GM", hbm, _MEMORY)
    cache = f"a cache for all cores\n\n{format_bytes(device.l2_bytes)}"
    _card(canvas, (124, 48, 66, 402), "L2", cache, _MEMORY)
    canvas.arrow([(98, 236), (124, 236)], INK)
    canvas.arrow([(124, 262), (98, 262)], INK)
    fills = {"memory": _MEMORY, "cube unit": _CUBE, "vector unit": _VECTOR, "scalar unit": _SCALAR}
    canvas.legend(MARGIN, 462, fills)
    canvas.arrow([(420, 471), (450, 471)], BLUE, width=2.5)
    canvas.text(456, 471, "a pipe that copies")
    return canvas


# For each phase of the step, its operators from left to right; None leaves a place empty.
_STEP = {
    "forward": (
        ("MatMul", "h = x @ w1"),
        ("ReLU", "a = max(h, 0)"),
        ("MatMul", "out = a @ w2"),
        ("Sub", "err = out − target"),
    ),
    "backward": (
        ("MatMul", "dw1 = x.T @ dh"),
        ("ReluGrad", "dh = da · (h > 0)"),
        ("MatMul", "da = err @ w2.T"),
        ("MatMul", "dw2 = a.T @ err"),
    ),
    "update": (("Axpy", "w1 −= rate · dw1"), None, None, ("Axpy", "w2 −= rate · dw2")),
}


def training_step() -> Picture:
    """One step of gradient descent on a two-layer network, as ten operators."""
    title = "One training step of a two-layer network, as operators"
    canvas = Canvas(WIDTH, 322, title)
    width, height = 128, 46
    left = [100 + 172 * column for column in range(4)]
    top = (50, 140, 230)
    for y, (phase, operators) in zip(top, _STEP.items(), strict=True):
        canvas.text(MARGIN, y + height / 2, phase, bold=True, colour=MUTED)
        for x, operator in zip(left, operators, strict=True):
            if operator:
                name, formula = operator
                fill = _CUBE if name == "MatMul" else _VECTOR
                _card(canvas, (x, y, width, height), name, formula, fill)

    middle = [x + width / 2 for x in left]
    forward_y, backward_y = top[0] + height / 2, top[1] + height / 2
    for first, second in pairwise(left):
        canvas.arrow([(first + width, forward_y), (second, forward_y)], INK)
    canvas.arrow([(middle[3], top[0] + height), (middle[3], top[1])], INK)
    canvas.arrow([(middle[3], 116), (middle[2], 116), (middle[2], top[1])], INK)
    for first, second in pairwise(left[:3]):
        canvas.arrow([(second, backward_y), (first + width, backward_y)], INK)
    for centre in (middle[0], middle[3]):
        canvas.arrow([(centre, top[1] + height), (centre, top[2])], INK)
    canvas.legend(100, 290, {"on the cube unit": _CUBE, "on the vector unit": _VECTOR})
    return canvas


_CANN = {
    "Entry points": (
        ("AscendCL", "calls for the host: memory, launches, models"),
        ("Graph engine", "compiles and runs whole networks"),
    ),
    "Operator libraries": (
        ("Math", "Add, Abs, …"),
        ("NN", "MatMul, activations, …"),
        ("Fused", "several in one, such as attention"),
        ("BLAS", "linear algebra"),
    ),
    "Other libraries": (
        ("DVPP", "decodes and resizes images and video"),
        ("AIPP", "crops and normalises a model's input images"),
        ("HCCL", "exchanges data between chips"),
    ),
    "Your operators": (
        ("Ascend C", "kernels in C++"),
        ("pyasc", "Ascend C from Python"),
        ("TIK", "an older Python language"),
    ),
    "Underneath": (("Compiler and runtime", "build kernels, and send them to the chip"),),
}
_TAUGHT = ("Ascend C", "pyasc")


def cann_map() -> Picture:
    """The software between a framework and the chip, and where this course stands in it."""
    canvas = Canvas(WIDTH, 0, "CANN: the software between a framework and the chip")
    full, pitch = WIDTH - 2 * MARGIN, 62
    frameworks = "PyTorch, MindSpore, TensorFlow"
    _card(canvas, (MARGIN, 44, full, 42), "Frameworks", frameworks, PAPER)
    bottom = 134 + pitch * len(_CANN)
    canvas.rect(MARGIN, 104, full, bottom - 104, PANEL, stroke=GREY, radius=8)
    canvas.text(MARGIN + 12, 120, "CANN", size=14, bold=True)
    taught = tint(PURPLE, 0.5)
    for row, (layer, parts) in enumerate(_CANN.items()):
        y, step = 132 + pitch * row, 596 / len(parts)
        canvas.text(MARGIN + 12, y + 27, layer, colour=MUTED, bold=True)
        for place, (name, detail) in enumerate(parts):
            fill = taught if name in _TAUGHT else PAPER
            _card(canvas, (146 + place * step, y, step - 8, 54), name, detail, fill)
    _card(canvas, (MARGIN, bottom + 18, full, 34), "Ascend chip", "", PAPER)
    for y in (86, bottom):
        canvas.arrow([(WIDTH / 2, y), (WIDTH / 2, y + 18)], INK)
    canvas.height = canvas.legend(MARGIN, bottom + 60, {"what this course teaches": taught}) + 10
    return canvas
