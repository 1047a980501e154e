"""Runs after a lesson's last cell under nbval, in its kernel, and moves each of its controls."""

import gc
import re

import ipywidgets

DRAWN = re.compile(r'data-draw="\d+"|[0-9a-f]{32}')  # each drawing has a number, and new ids


def move(control):
    """Takes a control one step. Returns whether it is a control."""
    if isinstance(control, ipywidgets.Button):
        control.click()
    elif isinstance(control, ipywidgets.Checkbox):
        control.value = not control.value
    elif len(getattr(control, "options", ())) > 1:
        control.index = ((control.index or 0) + 1) % len(control.options)
    elif hasattr(control, "max"):
        control.value += control.step if control.value < control.max else -control.step
    else:
        return False
    return True


boxes = [each for each in gc.get_objects() if isinstance(each, ipywidgets.VBox)]
explorers = [box.children for box in boxes if "npulab-explore" in box._dom_classes]
assert explorers, "every lesson has a widget"
for panel, output in explorers:
    pictures = {DRAWN.sub("", output.value)}
    for control in panel.children:
        before = output.value
        if move(control):
            assert output.value != before, f"{control.description} does not redraw"
            assert 'npulab-error"' not in output.value, output.value
            pictures.add(DRAWN.sub("", output.value))
    assert len(pictures) > 1, f"no control changes the picture: {panel.children}"
