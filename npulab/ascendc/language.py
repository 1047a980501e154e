"""Ascend C's names, and the simulator's functions and types that they stand for.

A C++ name finds its Python twin by spelling alone, whatever the case and the underscores, so a new
instruction needs nothing here. The tables hold only where the two languages differ.
"""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from npulab import library, ops
from npulab.ascendc import adapters, copy_forms

# [result] Name[<template parameters>][(parameters)][ = Python name]. A leading dot marks a method.
# Without a <>, types are dropped, and values go to `is_set_mask` or else to the keyword-only
# parameters. `_` drops one. The result is `void` where the call must only be waited for.
_FORMS = """
And = bitwise_and
Or = bitwise_or
Not = bitwise_not
Compares = compare_scalar
DisableDmaAtomic = set_atomic_none
MulAddRelu = fused_mul_add_relu
AscendQuant = quant
AscendDequant = dequant
ArithProgression = arange
Rint = round
InitOutput = fill
InitGlobalMemory = fill
ReducePairElem<_, _, _, is_set_mask>
TransDataTo5HD<dtype>
SoftMax<_, reuse, basic, nz>
Sort<_, is_full_sort>
GetSortLen<dtype>
GetSortOffset<dtype>
SetFlag<event>
WaitFlag<event>
PipeBarrier<pipe>
SyncAll<is_aiv_only>
CrossCoreSetFlag<mode_id, pipe>
CrossCoreWaitFlag<mode_id, pipe>
SetAtomicAdd<dtype>
SetAtomicMax<dtype>
SetAtomicMin<dtype>
SetVectorMask<_, mode>
DataCacheCleanAndInvalid<_, entire_type, dcci_dst>
Fixpipe<_, _, config>
ReduceRepeat<kind, _, _, is_set_mask>
ReduceDataBlock<kind, _, _, is_set_mask>
T ReadGmByPassDCache<dtype>
WriteGmByPassDCache<dtype>
int64_t GetSystemCycle
TEventID .FetchEventID<event>
TEventID .AllocEventID<event>
.ReleaseEventID<event>
.IterateAll<sync>
.IterateBatch<sync>
.GetTensorC<sync>
"""
_FORM = re.compile(r"(?:(\w+) )?(\.?\w+)(?:<(.*)>)?(?:\((.*)\))?(?: = (\w+))?")

# A struct whose C++ constructor differs from the dataclass: its parameters, then after `;` the
# other fields. `a|b` are two names for one field. A field that the dataclass lacks is ignored if
# it starts with `~`, and else must stay 0.
STRUCTS = {
    "DataCopyParams": "blockCount blockLen srcStride|srcGap dstStride|dstGap",
    "DataCopyPadExtParams<T>": "isPad leftPadding rightPadding paddingValue",
    "InitConstValueParams<T>": "repeatTimes blockNum dstGap initValue",
    "FixpipeConfig": "format",
    "MrgSortSrcList<T>": "src1 src2 src3 src4",
    "FixpipeParamsV220": "nSize mSize srcStride dstStride reluEn quantPre deqScalar ndNum "
    "srcNdStride dstNdStride unitFlag isChannelSplit",
    "LoadData3DParamsV2<T>": "padList l1H l1W channelSize kExtension mExtension kStartPt mStartPt "
    "strideW strideH filterW filterH dilationFilterW dilationFilterH enTranspose enSmallK padValue "
    "filterSizeW filterSizeH fMatrixCtrl",
    "MmadParams": "m n k unitFlag cmatrixSource cmatrixInitVal ; isBias kDirectionAlign "
    "~disableGemv",
}
RENAMED = {"PipeID": "pipe_t", "QuantModes": "QuantMode_t", "SelMode": "SELMODE"}
RENAMED_FIELDS = {"format": "layout"}
# Fields that plain camelCase would spell wrongly.
_SPELLINGS = {
    "TCubeTiling": "M N Ka Kb stepKa stepKb dbL0A dbL0B dbL0C shareL0CSize BatchNum "
    "depthAL1CacheUB depthBL1CacheUB",
}
# The structs that a braced list may stand for, where the Python signature does not say.
BRACED = {"data_copy": "DataCopyParams Nd2NzParams", "mmad": "MmadParams"}
# Python-only phrases in findings.
_PHRASES = {
    r"if asc\.ascend_is_ai([cv])\(\):": lambda m: f"if ASCEND_IS_AI{m[1].upper()}",
    r"with mm\.iterate\(\):": "while (mm.Iterate())",
    r"@asc\.jit\(matmul_cube_only=True\)": "__cube__",
    r"kernel_type=KernelType\.(\w+)": r"KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_\1)",
    r"\b(pipe_barrier)\((?:asc\.)?PipeID\.(\w+)\)": r"\1<\2>()",
    r"\b((?:set|wait)_flag)\((?:asc\.)?(HardEvent\.\w+)(?:, )?": r"\1<\2>(",
    r"\b([A-Z]\w+)\.(?=[A-Z])": r"\1::",
    r"\b(True|False)\b": lambda m: m[1].lower(),
    r"\basc\.": "",
}
_MODULES = (adapters, copy_forms, ops, library)

FUNCTIONS, OTHER_NAMES = (
    frozenset(re.sub("#.*", "", part).split())
    for part in (resources.files(__package__) / "names.txt").read_text("utf-8").split("\n\n")
)


class Form(NamedTuple):
    result: str | None
    templates: list[str] | None
    parameters: list[str] | None
    python: str


def fold(name: str) -> str:
    """What the two languages' spellings of a name have in common."""
    return name.replace("_", "").lower()


@cache
def form_of(name: str) -> Form:
    for row in _FORMS.split("\n"):
        if (match := _FORM.fullmatch(row)) and match[2] == name:
            templates, parameters = (each and each.split(", ") for each in match.group(3, 4))
            return Form(match[1], templates or None, parameters or None, match[5] or name)
    return Form(None, None, None, name)


def _public(holders: Iterable[Any]) -> dict[str, Any]:
    return {
        name: getattr(holder, name)
        for holder in reversed(list(holders))
        for name in dir(holder)
        if not name.startswith("_") and not inspect.ismodule(getattr(holder, name))
    }


def _is_ours(kind: Any) -> bool:
    return isinstance(kind, type) and kind.__module__.startswith("npulab.")


TYPES: dict[str, Any] = {n: t for n, t in _public(_MODULES).items() if _is_ours(t)}
ENUMS: dict[str, type[IntEnum]] = {n: t for n, t in TYPES.items() if issubclass(t, IntEnum)}


@cache
def _functions(owner: type | None) -> dict[str, Callable[..., Any]]:
    members = _public([owner] if owner else _MODULES)
    routines = {name: each for name, each in members.items() if inspect.isroutine(each)}
    return {fold(name): adapters.scratch_anywhere(each) for name, each in routines.items()}


def find(name: str, owner: type | None = None) -> Callable[..., Any] | None:
    """The function or class for a C++ name, or for `.Name` the method of `owner`."""
    return TYPES.get(name) or _functions(owner).get(fold(form_of(name).python).lstrip("."))


def result_count(function: Callable[..., Any]) -> int:
    """How many results a host helper returns as a tuple. C++ takes them as its last arguments."""
    result = str(inspect.signature(function).return_annotation).replace("Shape", "tuple[,,]")
    return result.count(",") + 1 if result.startswith("tuple[") else 0


def field_names(struct: Any) -> list[str]:
    if issubclass(struct, library.Struct):
        return list(struct.struct_fields)
    return [field.name for field in dataclasses.fields(struct)]


def spelling(field: str, struct: type) -> str:
    """A field's name in C++."""
    camel = re.sub(r"_(.)", lambda match: match[1].upper(), field)
    if "layout_info" in field:
        return camel[0].upper() + camel[1:]
    irregular = _SPELLINGS.get(struct.__name__, "").split()
    return next((name for name in irregular if fold(name) == fold(field)), camel)


class Member(NamedTuple):
    names: list[str]  # in C++
    python: str | None
    ignored: bool


class Layout(NamedTuple):
    """A struct as C++ declares it."""

    members: list[Member]
    given: int  # how many of them the constructor takes
    typed: bool  # it is a template over an element type


@cache
def layout_of(struct: type) -> Layout:
    name, fields = struct.__name__, field_names(struct)
    row = STRUCTS.get(name) or STRUCTS.get(f"{name}<T>")
    if row is None:
        row = " ".join(spelling(field, struct) for field in fields)
    by_fold, members = {fold(field): field for field in fields}, []
    for word in row.replace(";", "").split():
        names = word.lstrip("~").split("|")
        python = by_fold.get(fold(RENAMED_FIELDS.get(names[0], names[0])))
        members.append(Member(names, python, word.startswith("~")))
    # Fields that the dataclass has gained since its row was written come last.
    listed = {member.python for member in members} | {"dtype"}
    members += [Member([spelling(f, struct)], f, False) for f in fields if f not in listed]
    return Layout(members, len(row.split(";")[0].split()), f"{name}<T>" in STRUCTS)


@cache
def _in_cpp() -> dict[str, str]:
    structs = filter(is_struct, TYPES.values())
    spelt = {fold(f): spelling(f, each) for each in structs for f in field_names(each) if "_" in f}
    return spelt | {fold(form_of(name).python): name for name in sorted(FUNCTIONS | OTHER_NAMES)}


def is_struct(kind: type) -> bool:
    """Whether C++ declares it field by field."""
    if issubclass(kind, library.Struct):
        return kind is not library.Struct
    return dataclasses.is_dataclass(kind) and kind.__name__ in OTHER_NAMES | {"DataCopyPadParams"}


def reword(message: str, own_names: frozenset[str] = frozenset()) -> str:
    """A finding's words with C++'s names. `own_names` are the program's, and stay."""
    for pattern, phrase in _PHRASES.items():
        message = re.sub(pattern, phrase, message)  # type: ignore[call-overload]

    def respell(word: re.Match[str]) -> str:
        return word[0] if word[0] in own_names else _in_cpp().get(fold(word[0]), word[0])

    return re.sub(
        r"\b[a-z][a-z0-9]*(?:_[a-z0-9]+)+\b(?!\.\w+:)|\b(?:de|en)que\b|^[a-z]+(?= )",
        respell,
        message,
    )
