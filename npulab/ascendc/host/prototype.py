"""Running an operator's host side: its prototype, its inference and its tiling function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from npulab import ops
from npulab.ascendc.building.programs import Program
from npulab.ascendc.errors import OperatorError
from npulab.ascendc.host.server import Host
from npulab.ascendc.language.names import DTYPE_NAMES
from npulab.ascendc.running import calls, child

OPTIONAL, REQUIRED, DYNAMIC = 1, 2, 3
MOST_PARAMETERS, MOST_AXES = 16, 8
DTYPE_NUMBER = {name: number for number, name in DTYPE_NAMES.items()}
# gert::Node, as include/operator.h lays it out.
_TENSOR = [("rank", "u8"), ("dims", "i8", MOST_AXES), ("dtype", "i8"), ("present", "i8")]
_NODE = np.dtype(
    [
        ("input", _TENSOR, MOST_PARAMETERS),
        ("output", _TENSOR, MOST_PARAMETERS),
        ("attribute_count", "u8"),
        ("attribute", [("size", "u8"), ("bytes", "u1", 512)], MOST_PARAMETERS),
        ("tiling_size", "u8"),
        ("tiling", "u1", 8192),
        ("block_dim", "u8"),
        ("tiling_key", "u8"),
        ("workspaces", "u8", 16),
    ]
)


@dataclass
class Parameter:
    """An input, an output or an attribute of a prototype."""

    name: str
    option: int = REQUIRED
    dtypes: Sequence[int] = ()  # the n-th dtypes of all inputs and outputs go together
    on_host: bool = False
    kind: str = ""
    default: Any = None


class Described(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


@dataclass
class Plan:
    """What an operator's host side has decided for one call."""

    outputs: dict[str, Described] = field(default_factory=dict)
    block_dim: int = 0
    tiling_key: int = 0
    workspace_bytes: int = 0
    tiling: dict[str, Any] = field(default_factory=dict)  # its numbers and arrays, by name
    tiling_bytes: bytes = field(default=b"", repr=False)


class Planner(Host):
    role = "plan"

    def __init__(
        self, program: Program, name: str, args: Sequence[Any], named: Mapping[str, Any]
    ) -> None:
        super().__init__(program)
        self.name, self.plan, self.ticks = name, Plan(), 0
        self.given = {k: v for k, v in named.items() if v is not None}
        self.roles: dict[str, dict[str, Parameter]] = {"input": {}, "output": {}, "attribute": {}}
        self.template_keys: list[Sequence[Any]] = []
        self._args, self._chips, self._node = args, list[str](), np.zeros((), _NODE)

    def on_tick(self) -> None:
        self.ticks += 1
        if self.ticks > child.limit(child.ENDLESS_TICKS):
            self.on_fault("endless")

    def on_declare(self, *fields: Any) -> None:
        op, role, name, *setting = fields
        if op == self.name and role == "chip":
            self._chips.append(name)
        elif op == self.name:
            setattr(self.roles[role].setdefault(name, Parameter(name)), *setting)

    def on_size_of(self, dtype: ops.DataType) -> int:
        return dtype.size_bytes

    def on_template_key(self, *values: Any) -> int:
        self.template_keys.append(values)
        return len(self.template_keys) - 1

    def on_values_of(self, index: int, address: int) -> bool:
        parameter = list(self.roles["input"].values())[index]
        if parameter.on_host:
            self.child.poke(address, self.given[parameter.name].tobytes())
        return parameter.on_host

    def on_choose(self, name_at: int, node_at: int, size_bytes: int) -> None:
        assert size_bytes == _NODE.itemsize
        self._address = node_at
        self._bind()
        self._columns = self._matching(range(self._column_count()), self._input_dtypes(), "takes")
        for role in ("input", "output"):
            for index, (name, parameter) in enumerate(self.roles[role].items()):
                array, tensor = self.given.get(name), self._node[role][index]
                tensor["dtype"] = parameter.dtypes[self._columns[0]]
                tensor["present"] = (index + 1) * (array is not None or role == "output")
                if array is not None:
                    _describe(tensor, array)
        self._node["attribute_count"] = len(self.roles["attribute"])
        for index, parameter in enumerate(self.roles["attribute"].values()):
            data, slot = self._attribute(parameter), self._node["attribute"][index]
            slot["size"], slot["bytes"][: data.nbytes] = data.size, data.view(np.uint8)
        self.child.poke(name_at, self.name.encode()[:255])
        self.child.poke(node_at, self._node.tobytes())

    def on_shapes_inferred(self, status: int) -> None:
        if any(name not in self.given for name in self.roles["output"]):
            self._require("InferShape", status, "Pass the outputs by their names.")
        elif status > 0:
            self._require("InferShape", status)

    def on_dtypes_inferred(self, status: int) -> None:
        self._require("InferDataType", max(status, 0))
        for name, tensor in zip(self.roles["output"], self._fetch()["output"], strict=False):
            if (array := self.given.get(name)) is not None:  # as under aclnn, the caller decides
                _describe(tensor, array)
                tensor["dtype"] = DTYPE_NUMBER.get(array.dtype.name, -1)
            shape = tuple(tensor["dims"][: tensor["rank"]].tolist())
            inferred = Described(shape, DTYPE_NAMES.get(int(tensor["dtype"]), "undefined"))
            if min(shape, default=0) < 0:
                self._refuse(f"infers the shape {shape} for {name}")
            self.plan.outputs[name] = inferred
        dtypes = {name: each.dtype for name, each in self.plan.outputs.items()}
        self._matching(self._columns, dtypes, "declares, for these inputs,")
        self.child.poke(self._address, self._node.tobytes())

    def on_tiled(self, status: int) -> None:
        self._require("tiling function", status, "Register it with SetTiling.")
        node, plan = self._fetch(), self.plan
        plan.block_dim, plan.tiling_key = int(node["block_dim"]), int(node["tiling_key"])
        plan.workspace_bytes = int(node["workspaces"][0])
        plan.tiling_bytes = node["tiling"][: node["tiling_size"]].tobytes()
        if not plan.block_dim:
            self._refuse("has a block_dim of 0: its tiling function has to call SetBlockDim")

    def _refuse(self, why: str) -> None:
        raise OperatorError(f"{self.name} {why}.")

    def _require(self, step: str, status: int, mend: str = "") -> None:
        if status < 0:
            raise OperatorError(f"{self.name} has no {step}. {mend}")
        if status:
            inputs = (name for name in self.roles["input"] if self.given.get(name) is not None)
            shapes = ", ".join(f"{name} {self.given[name].shape}" for name in inputs)
            self._refuse(f"refuses {shapes}: its {step} returned a failure")

    def _fetch(self) -> Any:
        self._node = np.frombuffer(self.child.peek(self._address, _NODE.itemsize), _NODE).copy()[0]
        return self._node

    def _bind(self) -> None:
        """Give the arguments their names: inputs and then attributes, as aclnn orders them."""
        inputs, outputs, attributes = self.roles.values()
        in_order = [*inputs, *attributes]
        listed = f"({', '.join(in_order)})"
        if self._chips and not any(chip.startswith("ascend910") for chip in self._chips):
            self._refuse(f'is for {", ".join(self._chips)}. Add AddConfig("ascend910b")')
        if max(map(len, self.roles.values())) > MOST_PARAMETERS:
            self._refuse(
                f"has over {MOST_PARAMETERS} inputs, outputs or attributes, npulab's limit"
            )
        if len(self._args) > len(in_order) or self.given.keys() & in_order[: len(self._args)]:
            self._refuse(f"takes {listed}, each once")
        self.given |= zip(in_order, self._args, strict=False)
        for name in self.given.keys() - {*in_order, *outputs}:
            self._refuse(f"has no {name}. It takes {listed}")
        for name, parameter in (inputs | outputs | attributes).items():
            value = self.given.get(name)
            if parameter.option == DYNAMIC:
                self._refuse(f"has the DYNAMIC list {name}, which npulab does not model")
            if value is None and parameter.option == REQUIRED and name not in outputs:
                self._refuse(f"needs {name}. It takes {listed}")
            is_array = isinstance(value, np.ndarray) and value.ndim <= MOST_AXES
            if value is not None and name not in attributes and not is_array:
                self._refuse(f"needs a NumPy array of up to {MOST_AXES} axes for {name}")

    def _column_count(self) -> int:
        counts = {len(p.dtypes) for role in ("input", "output") for p in self.roles[role].values()}
        if len(counts) != 1 or 0 in counts:
            self._refuse("has to list equally many dtypes for all its inputs and outputs")
        return counts.pop()

    def _input_dtypes(self) -> dict[str, str]:
        arrays = {name: self.given.get(name) for name in self.roles["input"]}
        return {name: array.dtype.name for name, array in arrays.items() if array is not None}

    def _matching(self, columns: Sequence[int], dtypes: dict[str, str], verb: str) -> list[int]:
        """Those of the prototype's columns that have these dtypes."""
        tensors = self.roles["input"] | self.roles["output"]
        offered = {
            n: ", ".join(DTYPE_NAMES.get(tensors[name].dtypes[n], "?") for name in dtypes)
            for n in columns
        }
        wanted = ", ".join(dtypes.values())
        if wanted not in offered.values():
            choices = " or ".join(f"({each})" for each in dict.fromkeys(offered.values()))
            self._refuse(f"{verb} ({', '.join(dtypes)}) as {choices}, not ({wanted})")
        return [n for n, each in offered.items() if each == wanted]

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
    tensor["rank"], tensor["dims"][: array.ndim] = array.ndim, array.shape


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(bool) if name == "bool" else calls.dtype_of(name).numpy
