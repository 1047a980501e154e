"""The widget that reruns a function whenever a control moves."""

from __future__ import annotations

import inspect
import io
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import redirect_stdout
from numbers import Real
from typing import Any, Self

from npulab.runtime import KernelError
from npulab.runtime.imports import import_whole
from npulab.views import markup
from npulab.views.display import stack
from npulab.views.notebook import WHEN_DEAD, hide_warnings, run_this_cell
from npulab.views.style import RED, text_width
from npulab.views.view import View, put_out
from npulab.views.widgets.sweeps import progress_sink


class Explorer:
    """Controls above what a function returns. `controls` holds the ipywidgets, by name."""

    def __init__(self, fn: Callable[..., object], controls: Mapping[str, object]) -> None:
        ipywidgets = import_whole("ipywidgets")  # slow to load, and of no use outside a notebook
        parameters = inspect.signature(fn).parameters
        label_px = max((text_width(name, 13) for name in controls), default=0) + 12
        self.controls = {
            name: _control(name, choices, parameters.get(name), label_px)
            for name, choices in controls.items()
        }
        self._fn = fn
        self._afresh: dict[str, object] = {}
        self._draws = 0
        self.purpose = "to get controls for: " + ", ".join(controls).replace("_", " ")
        self._keep_still = False
        self.output = import_whole("npulab.views.widgets.output").Output()
        self._status = ipywidgets.Label()
        self.panel = ipywidgets.Box([*self.controls.values(), self._status])
        self.panel.layout.flex_flow = "row wrap"
        self.widget = ipywidgets.VBox([self.panel, self.output])
        self.widget.add_class("npulab-explore")

        # A fault at the first values is the cell's own error, so that no test can miss it.
        self.still = self._call()
        self._paint(self.still)
        for control in self.controls.values():
            control.observe(self._moved, "value")

    def with_still(self) -> Self:
        """Keep the first picture in the saved notebook, for readers who do not run it."""
        self._keep_still = True
        return self

    def asks_afresh(self, name: str) -> Self:
        """Put the control `name` back to its present value whenever another moves: for a quiz."""
        self._afresh[name] = self.controls[name].value
        return self

    def add_button(self, label: str, action: Callable[[], object], place: int) -> None:
        button = import_whole("ipywidgets").Button(description=label, layout={"width": "auto"})
        button.on_click(lambda _: action())
        self.panel.children = (*self.panel.children[:place], button, *self.panel.children[place:])

    def _call(self) -> View:
        printed = io.StringIO()
        token = progress_sink.set(lambda bar: setattr(self._status, "value", bar.strip()))
        try:
            with redirect_stdout(printed):
                result = self._fn(**{name: c.value for name, c in self.controls.items()})
        except KernelError as error:
            result = error
        finally:
            progress_sink.reset(token)
        words = printed.getvalue().rstrip()
        return stack(markup.preformatted(words) if words else None, result)

    def _moved(self, change: Mapping[str, object]) -> None:
        for name, blank in self._afresh.items():
            answer = self.controls[name]
            if answer is not change["owner"] and answer.value != blank:
                answer.value = blank  # which redraws
                return
        self.redraw()

    def redraw(self) -> None:
        # JupyterLab would send an exception from here to its log console, where nobody looks.
        try:
            with hide_warnings():
                self._paint(self._call())
        except (Exception, KeyboardInterrupt) as error:
            details = markup.preformatted("".join(traceback.format_exception(error, limit=-4)))
            heading = f"{type(error).__name__}: {error}"
            self._paint(markup.note(heading, details, RED, css_class="npulab-error"))

    def _paint(self, view: View) -> None:
        self._draws += 1
        content = f'<div class="npulab-output" data-draw="{self._draws}">{view.html(True)}</div>'
        self.output.value = WHEN_DEAD + content

    def _placeholder(self) -> View:
        note = run_this_cell(self.purpose)
        return stack(note, self.still) if self._keep_still else note

    def __repr__(self) -> str:
        return self._placeholder().plain()

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        put_out(self.output.value)
        # The widget where a kernel is behind it, and the placeholder elsewhere.
        return {**self.widget._repr_mimebundle_(), **self._placeholder()._repr_mimebundle_()}


def stepping(fn: Callable[..., object], step: int, steps: int, **controls: object) -> Explorer:
    """A widget with Back and Next, and a slider for `fn`'s parameter `step`."""
    slider = import_whole("ipywidgets").IntSlider(step % steps, 0, steps - 1)
    slider.layout.width = "440px"
    explorer = Explorer(fn, {"step": slider} | controls)

    def move(change: int) -> None:
        slider.value = (slider.value + change) % (slider.max + 1)

    explorer.add_button("Back", lambda: move(-1), 0)
    explorer.add_button("Next", lambda: move(1), 1)
    return explorer


def explore(fn: Callable[..., object], /, **controls: object) -> Explorer:
    """A widget that calls `fn` with the controls' values and shows what it returns or prints.

    A range or a list of numbers makes a slider; a list of other things, or a dict from label to
    value, a dropdown; a bool a checkbox. An ipywidgets control is used as it is. Each starts at
    the default of `fn`'s parameter, if it has one. A KernelError shows as its finding. Another
    exception is raised at the starting values, and shown in the widget later.
    """
    return Explorer(fn, controls)


def _control(
    name: str, choices: object, parameter: inspect.Parameter | None, label_px: float
) -> Any:
    import ipywidgets

    label = name.replace("_", " ")
    if isinstance(choices, ipywidgets.ValueWidget):
        choices.description = getattr(choices, "description", "") or label
        return choices
    if isinstance(choices, bool):
        layout = {"width": "auto", "margin": "2px 16px"}
        return ipywidgets.Checkbox(choices, description=label, indent=False, layout=layout)
    if isinstance(choices, str) or not isinstance(choices, Iterable):
        raise TypeError(f"the control {name} needs a range, a list, a dict or a bool: {choices!r}")

    named = choices.items() if isinstance(choices, Mapping) else map(_labelled, choices)
    options = [(str(key), value) for key, value in named]
    values = [value for _, value in options]
    if not values:
        raise ValueError(f"the control {name} has no values to choose from")
    index = 0
    if parameter is not None and parameter.default is not parameter.empty:
        if parameter.default not in values:
            raise ValueError(f"the default {name}={parameter.default!r} is not among its choices")
        index = values.index(parameter.default)
    numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in values)
    slides = numeric and not isinstance(choices, Mapping)
    kind = ipywidgets.SelectionSlider if slides else ipywidgets.Dropdown
    control = kind(options=options, index=index, description=label, disabled=len(values) == 1)
    control.style.description_width, control.layout.width = f"{label_px:.0f}px", "370px"
    return control


def _labelled(value: object) -> tuple[str, object]:
    if isinstance(value, float):
        return f"{value:g}", value
    return getattr(value, "__name__", None) or markup.cell_text(value), value
