"""Running an operator's host side: its prototype, its inference and its tiling function."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import contains
from typing import Any, NamedTuple, NoReturn

import numpy as np

from npulab.ascendc.building.programs import Program
from npulab.ascendc.errors import FOR_THE_950, OperatorError
from npulab.ascendc.host import keys
from npulab.ascendc.host.server import Host
from npulab.ascendc.language.names import DTYPE_NAMES, FORMATS, PLAIN_FORMATS
from npulab.ascendc.running import calls, child

OPTIONAL, REQUIRED, DYNAMIC = 1, 2, 3
MOST_PARAMETERS, MOST_TENSORS, MOST_AXES = 64, 512, 25
DTYPE_NUMBER = {name: number for number, name in DTYPE_NAMES.items()}
# gert::Node, as include/operator.h lays it out.
_TENSOR = [("rank", "u8"), ("dims", "i8", MOST_AXES), ("dtype", "i8"), ("format", "i8")]
_TENSORS = [
    ("counts", "u8", 2),
    ("parameters", "u8", (MOST_PARAMETERS, 2)),
    ("each", [*_TENSOR, ("number", "i8")], MOST_TENSORS),
]
_NODE = np.dtype(
    [
        ("name", "S256"),
        *((role, _TENSORS) for role in ("input", "output")),
        ("attribute_count", "u8"),
        ("attribute", [("size", "u8"), ("bytes", "u1", 512)], MOST_PARAMETERS),
        ("tiling_size", "u8"),
        ("tiling", "u1", 1 << 16),
        *((name, "u8") for name in ("block_dim", "tiling_key", "needs_atomic")),
        ("workspaces", "u8", 16),
        ("compile_info", "u8"),
    ]
)


@dataclass
class Parameter:
    """An input, an output or an attribute of a prototype."""

    name: str
    option: int = REQUIRED
    dtypes: Sequence[int] = ()  # the n-th dtypes of all inputs and outputs go together
    formats: Sequence[int] = ()
    is_free: bool = False  # any of its dtypes goes with any of the others'
    is_open: bool = False  # the kernel works out its shape
    on_host: bool = False
    kind: str = ""
    default: Any = None

    def dtypes_in(self, column: int) -> Sequence[int]:
        return self.dtypes if self.is_free else self.dtypes[column : column + 1]

    def format_in(self, column: int) -> int:
        listed = self.formats if self.is_free else self.formats[column:]
        return [*listed, FORMATS["ND"]][0]


class Described(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


@dataclass
class Plan:
    """What an operator's host side has decided for one call."""

    outputs: dict[str, Any] = field(default_factory=dict)  # a Described, or a list if DYNAMIC
    block_dim: int = 0
    tiling_key: int = 0
    workspace_bytes: int = 0
    tiling: dict[str, Any] = field(default_factory=dict)  # its numbers and arrays, by name
    tiling_bytes: bytes = field(default=b"", repr=False)
    needs_atomic: bool = field(default=False, repr=False)


class Planner(Host):
    role = "plan"

    def __init__(
        self, program: Program, name: str, args: Sequence[Any], named: Mapping[str, Any]
    ) -> None:
        super().__init__(program)
        self.name, self.plan, self.ticks = name, Plan(), 0
        self.given = {k: v for k, v in named.items() if v is not None}
        self.roles: dict[str, dict[str, Parameter]] = {"input": {}, "output": {}, "attribute": {}}
        self.fields: dict[str, list[tuple[str, str, int]]] = {}  # of the macros' tiling structs
        self.types: dict[str, tuple[int, int]] = {}  # each input's and output's dtype and format
        self._args, self._node = args, np.zeros((), _NODE)
        self._declared: dict[str, list[Any]] = {name: []}
        self._chips: dict[str, str] = {}
        self._on_host: list[int] = []

    def on_tick(self) -> None:
        self.ticks += 1
        if self.ticks > child.limit(child.ENDLESS_TICKS):
            self.on_fault("endless")

    def on_declare(self, *fields: Any) -> None:
        self._declared.setdefault(fields[0], []).append(fields[1:])

    def on_chip(self, *fields: Any) -> None:
        self._chips |= [fields[1:]] * (fields[0] == self.name)

    def on_depends(self, *fields: Any) -> None:
        self._on_host += fields[1] * (fields[0] == self.name)

    def on_field(self, *fields: Any) -> None:
        self.fields.setdefault(fields[0], []).append(fields[1:])

    def on_template_key(self, declared: str, *values: int) -> int:
        return keys.encode(keys.declared(declared), values)

    def on_values_of(self, number: int, address: int) -> bool:
        parameter, array = self._tensors["input"][number]
        index = list(self.roles["input"]).index(parameter.name)
        if is_known := parameter.on_host or index in self._on_host:
            self.child.poke(address, array.tobytes())
        return is_known

    def on_choose(self, address: int, size_bytes: int) -> None:
        assert size_bytes == _NODE.itemsize
        self._address, self._node["name"] = address, self.name.encode()[:255]
        self._read_prototype()
        self._bind()
        self._tensors = {role: self._laid_out(role) for role in ("input", "output")}
        self._columns = self._plain_columns()
        for role, verb in (("input", "takes"), ("output", "declares, for these inputs,")):
            given = [(p, a.dtype.name) for p, a in self._tensors[role] if a is not None]
            self._columns = self._matching(given, verb)
        for role, tensors in self._tensors.items():
            for number, (parameter, array) in enumerate(tensors):
                tensor, column = self._node[role]["each"][number], self._columns[0]
                listed, like = parameter.dtypes_in(column), self._node["input"]["each"][0]["dtype"]
                tensor["dtype"], tensor["number"] = like if like in listed else listed[0], number
                tensor["format"] = parameter.format_in(column)
                _describe(tensor, array)
        self._node["attribute_count"] = len(self.roles["attribute"])
        for index, parameter in enumerate(self.roles["attribute"].values()):
            data, slot = self._attribute(parameter), self._node["attribute"][index]
            slot["size"], slot["bytes"][: data.nbytes] = data.size, data.view(np.uint8)
        self.child.poke(address, self._node.tobytes())

    def on_shapes_inferred(self, status: int) -> None:
        if any(name not in self.given for name in self.roles["output"]):
            self._require("InferShape", status, "Pass the outputs by their names.")
        elif status > 0:
            self._require("InferShape", status)

    def on_dtypes_inferred(self, status: int) -> None:
        self._require("InferDataType", max(status, 0))
        tensors, found = self._fetch()["output"]["each"], []
        for (parameter, array), tensor in zip(self._tensors["output"], tensors, strict=False):
            _describe(tensor, array)  # as under aclnn, the caller decides
            name, shape = parameter.name, tuple(tensor["dims"][: tensor["rank"]].tolist())
            inferred = Described(shape, DTYPE_NAMES.get(int(tensor["dtype"]), "undefined"))
            if min(shape, default=0) < 0:
                self._refuse(f"infers the shape {shape} for {name}")
            listed = [*self.plan.outputs.get(name, ()), inferred]
            self.plan.outputs[name] = listed if parameter.option == DYNAMIC else inferred
            found.append((parameter, inferred.dtype))
        column = self._matching(found, "declares, for these inputs,")[0]
        found += [(parameter, array.dtype.name) for parameter, array in self._tensors["input"]]
        actual = {parameter.name: DTYPE_NUMBER[dtype] for parameter, dtype in found}
        for name, each in (self.roles["input"] | self.roles["output"]).items():
            self.types[name] = actual.get(name, each.dtypes_in(column)[0]), each.format_in(column)
        self.child.poke(self._address, self._node.tobytes())

    def on_parsed(self, status: int) -> None:
        self._require("TilingParse", max(status, 0))

    def on_tiled(self, status: int) -> None:
        self._require("tiling function", status, "Register it with SetTiling.")
        node, plan = self._fetch(), self.plan
        plan.block_dim, plan.tiling_key = int(node["block_dim"]), int(node["tiling_key"])
        plan.workspace_bytes = int(node["workspaces"][0])
        plan.needs_atomic = bool(node["needs_atomic"])
        plan.tiling_bytes = node["tiling"][: node["tiling_size"]].tobytes()
        if not plan.block_dim:
            self._refuse("has a block_dim of 0: its tiling function has to call SetBlockDim")

    def _refuse(self, why: str) -> NoReturn:
        raise OperatorError(f"{self.name} {why}.")

    def _require(self, step: str, status: int, mend: str = "") -> None:
        if status < 0:
            raise OperatorError(f"{self.name} has no {step}. {mend}")
        if status:
            shapes = ", ".join(f"{p.name} {array.shape}" for p, array in self._tensors["input"])
            self._refuse(f"refuses {shapes}: its {step} returned a failure")

    def _fetch(self) -> Any:
        self._node = np.frombuffer(self.child.peek(self._address, _NODE.itemsize), _NODE).copy()[0]
        return self._node

    def _read_prototype(self) -> None:
        """What the operator declares, and over that, what its config for Atlas A2 does."""
        chips = [each for each in self._chips if re.fullmatch("ascend910(b.*|_93)?", each)]
        if self._chips and not chips:
            is_950 = self._chips.keys() & {"ascend950", "ascend910_95"}
            mend = f'is for {", ".join(self._chips)}. Add AddConfig("ascend910b")'
            self._refuse(FOR_THE_950.rstrip(".") if is_950 else mend)
        config = self._chips.get("ascend910b") or self._chips.get("".join(chips[:1]), "")
        for role, name, *setting in self._declared[self.name] + self._declared.get(config, []):
            setattr(self.roles[role].setdefault(name, Parameter(name)), *setting)

    def _bind(self) -> None:
        """Give the arguments their names: inputs and then attributes, as aclnn orders them."""
        inputs, outputs, attributes = self.roles.values()
        in_order = [*inputs, *attributes]
        listed = f"({', '.join(in_order)})"
        if max(map(len, self.roles.values())) > MOST_PARAMETERS:
            self._refuse(f"has over {MOST_PARAMETERS} parameters of one kind, npulab's limit")
        if len(self._args) > len(in_order) or self.given.keys() & in_order[: len(self._args)]:
            self._refuse(f"takes {listed}, each once")
        self.given |= {k: v for k, v in zip(in_order, self._args, strict=False) if v is not None}
        for name in self.given.keys() - {*in_order, *outputs}:
            self._refuse(f"has no {name}. It takes {listed}")
        for name, parameter in (inputs | outputs | attributes).items():
            if parameter.option == REQUIRED and name not in self.given and name not in outputs:
                self._refuse(f"needs {name}. It takes {listed}")
            if parameter.is_open:
                self._refuse("has OutputShapeDependOnCompute, which npulab does not model")

    def _laid_out(self, role: str) -> list[tuple[Parameter, Any]]:
        """Each tensor of the call, with its parameter. An output that is to be made is None."""
        tensors: list[tuple[Parameter, Any]] = []
        like = next((v for v in map(self.given.get, self.roles["input"]) if type(v) is list), [0])
        for index, (name, parameter) in enumerate(self.roles[role].items()):
            value, is_list = self.given.get(name), parameter.option == DYNAMIC
            arrays = value if isinstance(value, list) else [value]
            fit = (isinstance(each, np.ndarray) and each.ndim <= MOST_AXES for each in arrays)
            if value is None:  # a new list is as long as the first among the inputs
                arrays = [None] * (0 if role == "input" else len(like) if is_list else 1)
            elif not all(fit) or is_list != (arrays is value):
                self._refuse(f"needs {'a list' if is_list else 'a NumPy array'} for {name}")
            self._node[role]["parameters"][index] = len(tensors), len(arrays)
            tensors += [(parameter, each) for each in arrays]
        if len(tensors) > MOST_TENSORS:
            self._refuse(f"gets over {MOST_TENSORS} {role}s, npulab's limit")
        self._node[role]["counts"] = len(tensors), len(self.roles[role])
        return tensors

    def _plain_columns(self) -> list[int]:
        """The numbers of the prototype's combinations that an array's layout can serve."""
        tensors = [*self.roles["input"].values(), *self.roles["output"].values()]
        for each in tensors:
            each.is_free |= len(each.dtypes) == 1
        counts = {len(each.dtypes) for each in tensors if not each.is_free} or {1}
        if len(counts) != 1 or 0 in counts:
            self._refuse("has to list equally many dtypes for all its inputs and outputs")
        plain = {*PLAIN_FORMATS.values()}
        columns = [n for n in range(*counts) if {p.format_in(n) for p in tensors} <= plain]
        if not columns:
            self._refuse("needs a blocked format such as FRACTAL_NZ, which a call does not model")
        return columns

    def _matching(self, found: list[tuple[Parameter, str]], verb: str) -> list[int]:
        """Those of the prototype's columns that have these dtypes."""
        pairs = {(each.name, dtype): each for each, dtype in found}
        offered = {
            n: [[DTYPE_NAMES.get(d, "?") for d in each.dtypes_in(n)] for each in pairs.values()]
            for n in self._columns
        }
        labels, wanted = ([pair[n] for pair in pairs] for n in (0, 1))
        if fitting := [n for n, each in offered.items() if all(map(contains, each, wanted))]:
            return fitting
        rows = dict.fromkeys(f"({', '.join(map('/'.join, each))})" for each in offered.values())
        choices = " or ".join(rows)
        self._refuse(f"{verb} ({', '.join(labels)}) as {choices}, not ({', '.join(wanted)})")

    def _attribute(self, parameter: Parameter) -> Any:
        value = self.given.get(parameter.name, parameter.default)
        try:
            if parameter.kind == "str":
                data = np.frombuffer(value.encode(), np.uint8)
            else:
                data = np.array(value, None if np.size(value) else parameter.kind)
                data = data.astype(parameter.kind, casting="same_kind").reshape(-1)
        except (AttributeError, TypeError, ValueError):
            data = None
        if data is None or data.nbytes >= 512 or np.ndim(value) != np.ndim(parameter.default):
            listed = "a short list of " * np.ndim(parameter.default)
            self._refuse(f"needs {listed}{parameter.kind} for {parameter.name}, not {value!r}")
        return data


def _describe(tensor: Any, array: Any) -> None:
    if array is not None:
        tensor["rank"], tensor["dims"][: array.ndim] = array.ndim, array.shape
        tensor["dtype"] = DTYPE_NUMBER[array.dtype.name]


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        return calls.dtype_of(name).numpy
    if name not in np.sctypeDict:
        raise OperatorError(f"an output is {name}, for which NumPy has no arrays.")
    return np.dtype(name)
