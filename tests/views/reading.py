"""Reading a picture as its reader does: by its words and its tooltips."""

import re
from html import unescape
from xml.etree import ElementTree

_TIPPED = re.compile(
    r'<rect x="(\S+)" y="(\S+)" width="(\S+)" height="([^"]+)"[^>]*><title>([^<]*)'
)


def texts(picture):
    return [node.text for node in ElementTree.fromstring(picture.svg()).iterfind(".//{*}text")]


def tips(widget):
    """Each tooltip of a widget's picture, with the middle of its shape."""
    found = [(tip, *map(float, box)) for *box, tip in _TIPPED.findall(widget.output.value)]
    return [(unescape(tip), (x + w / 2, y + h / 2)) for tip, x, y, w, h in found]


def click(live, words):
    """Click the first shape whose tooltip begins so, and give what the widget then shows."""
    live.click(*next(place for tip, place in tips(live) if tip.startswith(words)))
    return live.output.value
