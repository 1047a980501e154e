"""Whatever a kernel can pass is read, or stands in docs/no-effect.txt with its reason."""

import ast
import re
from pathlib import Path

import pytest

import npulab
from npulab.asc import launch
from npulab.ascendc.language import names, signatures
from npulab.library.matmul.config import OPTIONS
from npulab.library.vendor_names import expand

PACKAGE = Path(npulab.__file__).parent
LIST = Path(__file__).parents[1] / "docs" / "no-effect.txt"


def listed():
    text = re.sub(r"(?m)^#.*\n", "", LIST.read_text("utf-8"))
    rows = [row.split(": ", 1) for row in re.sub(r"\n +", " ", text).splitlines() if row]
    return {name: reason for words, reason in rows for name in expand(words)}


def nodes(tree, kind):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def definitions(tree, prefix=""):
    """Each function and class, with its dotted name. A constructor has that of its class."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            name = prefix if node.name == "__init__" else f"{prefix}{node.name}."
            yield name, node
            yield from definitions(node, name)
        else:
            yield from definitions(node, prefix)


def unread_parameters(function):
    body, given = ast.Module(function.body, []), function.args
    is_abstract = ast.unparse(function.body[-1]) in ("...", "raise NotImplementedError")
    if is_abstract or re.match(r"__(?!init__|call__)", function.name):  # Python's own parameters
        return
    read = {node.id for node in nodes(body, ast.Name) if isinstance(node.ctx, ast.Load)}
    for each in nodes(given, ast.arg):
        if each.arg not in read and each.arg not in ("self", "cls") and each.arg[0] != "_":
            yield each.arg
    # Further keywords have to be passed on, or the function has to refuse those it does not know.
    if given.kwarg and not re.match(r"_(?!_init__)", function.name):
        answers = rf"\*\*{given.kwarg.arg}\b|\braise\b|refuse\(|\.field\("
        if not re.search(answers, ast.unparse(body)):
            yield given.kwarg.arg


def fields(kind):
    """A class's annotated names and Struct fields, and the arguments that it only stores."""
    for node in kind.body:
        if isinstance(node, ast.AnnAssign):
            yield node.target.id
        elif isinstance(node, ast.Assign) and "Field(" in ast.unparse(node.value):
            yield from (each.id for target in node.targets for each in nodes(target, ast.Name))
        elif isinstance(node, ast.FunctionDef):
            given = {each.arg for each in nodes(node.args, ast.arg)}
            yield from (each.attr for each in nodes(node, ast.Attribute) if each.attr in given)


def field_readers(tree):
    """Patterns for the fields that some code reads: as attributes, or by names in strings."""
    yield from (each.attr for each in nodes(tree, ast.Attribute) if isinstance(each.ctx, ast.Load))
    for call in nodes(tree, ast.Call):
        if ast.unparse(call.func).endswith(".fields"):
            yield from (each.arg for each in call.keywords if each.arg)
    for text in nodes(tree, ast.Constant):
        if re.fullmatch(r"[a-z0-9_]+( [a-z0-9_]+)*", str(text.value)):
            yield from str(text.value).split()
    for text in nodes(tree, ast.JoinedStr):
        parts = [each.value if isinstance(each, ast.Constant) else "*" for each in text.values]
        if re.fullmatch(r"[\w*]*[a-z]{3}[\w*]*", pattern := "".join(parts)):
            yield pattern.replace("*", r"[a-z0-9]+")


def unread_in_python(sources, users=()):
    trees = [ast.parse(source) for source in sources]
    readers = {each for tree in (*trees, *map(ast.parse, users)) for each in field_readers(tree)}
    is_read = re.compile("|".join(readers)).fullmatch
    for name, node in (each for tree in trees for each in definitions(tree)):
        if isinstance(node, ast.FunctionDef):
            yield from (name + each for each in unread_parameters(node))
        elif "NamedTuple" not in map(ast.unparse, node.bases):  # those are unpacked
            yield from (name + each for each in fields(node) if not is_read(each))


def unread_in_cpp():
    """What the tables mark with ~ or send to nothing, and the headers' empty functions."""
    for row in signatures.rows():
        if getattr(row, "twin", "") == "nothing":
            yield row.name
            continue
        for part in ("templates", "parameters", "fields"):
            marked = (each.name for each in getattr(row, part, ()) if each.mark == "~")
            yield from (f"{row.name}.{name}" for name in marked)
    for header in ("language.h", "tensors.h", "matmul.h", "twin.h"):
        text = (names.INCLUDE / header).read_text("utf-8")
        yield from re.findall(r"(?m)\bvoid ((?!npulab|Init\()\w+)\([^()]*\)(?: const)? \{\}", text)
    text = (names.INCLUDE / "host.h").read_text("utf-8")
    for name, given, body in re.findall(r"(?ms) (acl\w+)\(([^()]+)\) \{(.*?)\}$", text):
        last_words = re.findall(r"(\w+)\W*(?:,|$)", given)
        yield from (f"{name}.{each}" for each in last_words if not re.search(rf"\b{each}\b", body))
    text = (names.INCLUDE / "operator.h").read_text("utf-8")
    yield from re.findall(r"(?<!define )NPULAB_IDLE\((\w+)", text)
    yield from re.findall(r" ([A-Z]\w+)\([^()]*\) \{ return (?:\*this|ge::GRAPH_SUCCESS);", text)


def all_unread():
    folders = ("ops", "library", "ascendc/language")
    own = [path for folder in folders for path in (PACKAGE / folder).rglob("*.py")]
    users = [path for name in ("asc", "ascendc") for path in (PACKAGE / name).rglob("*.py")]
    texts = ([path.read_text("utf-8") for path in paths] for paths in (own, users))
    options = (f"MatmulConfig.{name}" for name in OPTIONS["no effect"])
    jit = (f"jit.{each}" for each in launch.COMPILER_OPTIONS)
    return {*unread_in_python(*texts), *unread_in_cpp(), *options, *jit}


def test_only_what_can_change_nothing_goes_unread():
    unread = all_unread()
    assert unread - set(listed()) == set(), "nothing reads these"
    assert set(listed()) - unread == set(), "these are listed, but are read or gone"
    assert all(reason.endswith(".") for reason in listed().values())


@pytest.mark.parametrize(
    ("source", "unread"),
    [
        ("def f(a, b): return a", "f.b"),
        ("def f(a, b):\n del b\n return a", "f.b"),
        ("def f(a, **more): vars(a).update(more)", "f.more"),
        ("class P:\n a: int\n b: int\ndef f(p): return p.a", "P.b"),
        ("class P:\n a = Field(int32)\n b = Field(int32)\ndef f(p): return p.a", "P.b"),
        ("class P:\n def __init__(self, b): self.b = b", "P.b"),
    ],
)
def test_each_way_to_ignore_a_value_is_seen(source, unread):
    assert set(unread_in_python([source])) == {unread}
