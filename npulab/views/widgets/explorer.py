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
from npulab.views.notebook import WHEN_DEAD, hide_warnings, live_bundle, run_this_cell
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
        self._tallest_px = 0.0
        self._keep_still = False
        # One HTML widget whose text is replaced does not flicker, as a cleared Output does.
        self.output = ipywidgets.HTML(layout={"width": "100%", "margin": "4px 0 0 0"})
        self._status = ipywidgets.HTML()
        self.panel = ipywidgets.Box(
            [*self.controls.values(), self._status], layout={"flex_flow": "row wrap"}
        )
        self.widget = ipywidgets.VBox([self.panel, self.output])
        self.widget.add_class("npulab-explore")

        # A fault at the first values is the cell's own error, so that no test can miss it.
        self.still = self._call()
        self._paint(self.still)
        for control in self.controls.values():
            control.observe(self._redraw, "value")

    def with_still(self) -> Self:
        """Keep the first picture in the saved notebook, for readers who do not run it."""
        self._keep_still = True
        return self

    def asks_afresh(self, name: str) -> Self:
        """Put the control `name` back to its present value whenever another moves: for a quiz."""
        self._afresh[name] = self.controls[name].value
        return self

    def with_buttons(self, name: str) -> Self:
        """Put Back and Next before the controls, for the slider of this name."""
        import ipywidgets

        slider = self.controls[name]

        def button(label: str, change: int) -> object:
            made = ipywidgets.Button(description=label, layout={"width": "80px"})
            made.on_click(
                lambda _: setattr(slider, "value", (slider.value + change) % (slider.max + 1))
            )
            return made

        self.panel.children = (button("Back", -1), button("Next", 1), *self.panel.children)
        return self

    def _call(self) -> View:
        printed = io.StringIO()
        token = progress_sink.set(lambda bar: setattr(self._status, "value", bar))
        try:
            with redirect_stdout(printed):
                result = self._fn(**{name: c.value for name, c in self.controls.items()})
        except KernelError as error:
            result = error
        finally:
            progress_sink.reset(token)
        words = printed.getvalue().rstrip()
        return stack(markup.preformatted(words) if words else None, result)

    def _redraw(self, change: Mapping[str, object]) -> None:
        for name, blank in self._afresh.items():
            answer = self.controls[name]
            if answer is not change["owner"] and answer.value != blank:
                answer.value = blank  # which redraws
                return
        # JupyterLab would send an exception from here to its log console, where nobody looks.
        try:
            with hide_warnings():
                self._paint(self._call())
        except (Exception, KeyboardInterrupt) as error:
            details = markup.preformatted("".join(traceback.format_exception(error, limit=-4)))
            heading = f"{type(error).__name__}: {error}"
            self._paint(markup.note(heading, details, RED, css_class="npulab-error"))

    def _paint(self, view: View) -> None:
        content = view.html(live=True)
        self._draws += 1
        # The room never shrinks, so the page stays put when a finding replaces a picture.
        self._tallest_px = max(self._tallest_px, view.height_px())
        self.output.value = (
            '<div style="line-height:normal;color:var(--jp-content-font-color1);font-size:14px">'
            f'{WHEN_DEAD}<div class="npulab-output" data-draw="{self._draws}" '
            f'style="min-height:{self._tallest_px:.0f}px">{content}</div></div>'
        )

    def _placeholder(self) -> View:
        names = ", ".join(name.replace("_", " ") for name in self.controls)
        note = run_this_cell(f"to get controls for: {names}")
        return stack(note, self.still) if self._keep_still else note

    def __repr__(self) -> str:
        return self._placeholder().plain()

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        put_out(self.output.value)
        return live_bundle(self.widget, self._placeholder())


def explore(fn: Callable[..., object], /, **controls: object) -> Explorer:
    """A widget that calls `fn` with the controls' values and shows what it returns or prints.

    A range or a list of numbers makes a slider; a list of other things, or a dict from label to
    value, a dropdown; a bool a checkbox. An ipywidgets control is used as it is. Each starts at
    the default of `fn`'s parameter, if it has one. A KernelError shows as its finding.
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

    if isinstance(choices, Mapping):
        options = [(str(key), value) for key, value in choices.items()]
    else:
        options = [(_option_label(value), value) for value in choices]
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
    return (ipywidgets.SelectionSlider if slides else ipywidgets.Dropdown)(
        options=options,
        index=index,
        description=label,
        style={"description_width": f"{label_px:.0f}px"},
        layout={"width": "370px"},
    )


def _option_label(value: object) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return getattr(value, "__name__", None) or markup.cell_text(value)
