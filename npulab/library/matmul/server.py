"""Matmul in a mixed launch. Vector cores post requests, and their cube core works through them."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from npulab.library.matmul.pipeline import Block, Engine, Target
from npulab.library.matmul.tiling import Plan
from npulab.machine.device import LINE_BYTES
from npulab.machine.trace import FIX, MTE2, MTE3, M
from npulab.ops.dtypes import DataType
from npulab.ops.memory.buffers import GlobalAddress, round_up
from npulab.ops.memory.queues import TPipe
from npulab.ops.memory.tensors import GlobalTensor
from npulab.runtime.core import Core, Signal
from npulab.runtime.turns import Halt


@dataclass(eq=False)
class Request:
    plan: Plan
    blocks: Sequence[Block]  # none, to fetch the sum that is in L0C
    targets: Sequence[Target]  # none, to leave the one block there
    answer_each: bool = False  # else only the last block is answered
    posted: list[Signal] = field(default_factory=list)
    answers: list[Signal] = field(default_factory=list)
    received: int = 0


class Exchange:
    """What the cores of a launch share: each vector core's requests, and the workspace."""

    def __init__(self) -> None:
        self.requests: dict[Core, deque[Request]] = {}
        self.workspace_bytes = 0


def post(core: Core, op: str, request: Request) -> None:
    """Ask the cube core. The message leaves behind this core's earlier copies."""
    requests = core.chip.state[Exchange].requests
    if core not in requests:
        core.refuse(
            f"{op} runs on a vector core that no cube core serves. Drop kernel_type, or with "
            "matmul_cube_only put the Matmul under `if asc.ascend_is_aic():`."
        )
    core.scalar_ops += round(core.device.matmul_request_cycles)
    request.posted = [core.signal(pipe, op, "Matmul request") for pipe in (MTE2, MTE3)]
    requests[core].append(request)


def await_answers(core: Core, op: str, request: Request, count: int) -> None:
    if not core.chip.turns.wait_until(lambda: len(request.answers) >= count):
        core.fail(
            "deadlock",
            f"{op} waits for ever, as the cube core is not serving. It has to reach "
            "register_matmul too, so keep that call outside `if asc.ascend_is_aiv():`.",
        )
    if request.received < count:
        core.receive(op, request.answers[request.received : count], "Matmul result")
        request.received = count


def serve(core: Core, pipe: TPipe) -> NoReturn:
    """Take one request from each vector core in turn. The cube core's kernel ends here."""
    chip, engines = core.chip, dict[Plan, Engine]()
    requests, clients = chip.state[Exchange].requests, core.group[1:]
    owner: Core | None = None  # of a partial sum in L0C, which keeps the other core waiting

    def asking() -> list[Core]:
        reserved = owner is not None and not owner.finished
        return [each for each in clients if requests.get(each) and (each is owner or not reserved)]

    def stirred() -> bool:
        return bool(asking()) or all(each.finished for each in clients)

    while chip.turns.wait_until(stirred) and asking():
        client = asking()[0]
        clients.append(clients.pop(clients.index(client)))
        request = requests[client].popleft()
        core.pinned_site, core.in_library = request.posted[0].record.site, True
        core.receive("register_matmul", request.posted, "Matmul request")
        if request.plan not in engines:
            engines[request.plan] = Engine(core, pipe, request.plan)
        for plan, engine in engines.items():
            if plan != request.plan:
                engine.drop()
        _work(core, engines[request.plan], request)
        owner = None if request.targets else client
    if all(each.finished and each not in requests for each in clients):
        core.fail(
            "deadlock",
            "in a mixed launch the cube core stays in register_matmul to serve its vector cores, "
            "but none of them gets there. For a Matmul that the cube core drives itself, use "
            "@asc.jit(matmul_cube_only=True).",
        )
    raise Halt


def _work(core: Core, engine: Engine, request: Request) -> None:
    steps = engine.compute(request.blocks)
    if not request.targets:
        next(steps)
        request.answers.append(core.signal(M, "register_matmul", "Matmul result"))
    for target in request.targets:
        next(steps, None)
        engine.store(target)
        if request.answer_each or target is request.targets[-1]:
            request.answers.append(core.signal(FIX, "register_matmul", "Matmul result"))


def reserve(core: Core, workspace: GlobalAddress, dtype: DataType, count: int) -> GlobalTensor:
    """Room in the workspace that no other core uses."""
    exchange = core.chip.state[Exchange]
    start = exchange.workspace_bytes
    exchange.workspace_bytes += round_up(count * dtype.size_bytes, LINE_BYTES)
    given = isinstance(workspace, GlobalAddress)
    room = workspace.argument.stop - workspace.address if given else 0
    if exchange.workspace_bytes > room:
        core.fail(
            "capacity",
            f"Matmul passes results to UB through its workspace, which has {room:,} B, and the "
            f"cores so far need {exchange.workspace_bytes:,} B. Give register_matmul a larger "
            "array: the chip's has 16 MiB.",
        )
    return tensor_at(workspace, dtype, start)


def tensor_at(at: GlobalAddress, dtype: DataType, offset_bytes: int = 0) -> GlobalTensor:
    """A workspace's bytes as elements of any type."""
    tensor = GlobalTensor()
    tensor.set_global_buffer(GlobalAddress(at.argument, dtype, at.address + offset_bytes))
    return tensor
