"""The race checks against a brute-force search for a path in the graph of what orders what."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ops.kit import (
    JOINED,
    PIPE,
    E,
    drain,
    errors,
    f32,
    gm,
    kinds,
    launch,
    line_of,
    order,
    refused,
    seeded,
    ub,
)

from npulab import asc
from npulab.machine.races import shared_bytes
from npulab.machine.trace import Space, strided_span

PIPES = ("MTE2", "V", "MTE3")


class Access(NamedTuple):
    start: tuple
    end: tuple
    blocks: frozenset
    mode: str  # "read", "write" or "atomic"
    core: int


class Graph:
    """Each instruction is a start and an end. An edge says that one comes before the other."""

    def __init__(self):
        self.edges, self.accesses, self.ends, self.last = {}, [], {}, {}

    def add(self, core, pipes, drains=False, blocks_pipe=False, after=()):
        """A pipe starts its instructions in order. One that `drains` waits for their ends."""
        start, end = ((len(self.edges), side) for side in ("start", "end"))
        self.edges[start], self.edges[end] = [end], []
        for pipe in pipes:
            ends = self.ends.setdefault((core, pipe), [])
            for earlier in [*self.last.get((core, pipe), ()), *after]:
                self.edges[earlier].append(start)
            for earlier in ends if drains else ():
                self.edges[earlier].append(end)
            ends.append(end)
            self.last[core, pipe] = [end if blocks_pipe else start]
        return start, end

    def access(self, core, pipe, *touched):
        in_order = pipe == "V"
        start, end = self.add(core, [pipe], blocks_pipe=in_order)
        self.accesses += [Access(start, end, frozenset(b), mode, core) for b, mode in touched]

    def reaches(self, source, target):
        seen, pending = set(), [source]
        while pending:
            node = pending.pop()
            pending += [each for each in self.edges[node] if each not in seen]
            seen.update(self.edges[node])
        return target in seen

    def races(self):
        return [
            (a, b)
            for a, b in itertools.combinations(self.accesses, 2)
            if a.start != b.start
            and a.blocks & b.blocks
            and {a.mode, b.mode} not in ({"read"}, {"atomic"})
            and not self.reaches(a.end, b.start)
            and not self.reaches(b.end, a.start)
        ]


# First block, bursts, blocks in a burst, blocks between two bursts.
shapes = st.tuples(st.integers(0, 7), st.integers(1, 2), st.integers(1, 2), st.integers(0, 2))


events = st.sampled_from([f"{a}_{b}" for a, b in itertools.permutations(PIPES, 2)])


def blocks_of(first, bursts, length, gap):
    return {first + burst * (length + gap) + n for burst in range(bursts) for n in range(length)}


steps = st.one_of(
    st.tuples(st.sampled_from(["load", "store", "fill", "use"]), shapes),
    st.tuples(st.sampled_from(["flag", "order"]), events),
    st.tuples(st.just("barrier"), st.sampled_from([*PIPES, "ALL"])),
)


def run_on_one_core(program):
    """Whether the simulator sees a race, and whether the search does."""
    graph, raised = Graph(), {}

    def toggle(event):
        source, target = event.split("_")
        if event in raised:
            asc.wait_flag(E[event])
            graph.add(0, [target], after=[raised.pop(event)])
        else:
            asc.set_flag(E[event])
            raised[event] = graph.add(0, [source], drains=True)[1]

    def kernel(x, z):
        local = ub(f32, 0, 4096)
        asc.duplicate(local, 0, 4096)
        drain()
        for n, (what, detail) in enumerate(program):
            if what in ("flag", "order"):
                for _ in range(1 if what == "flag" else 2 + (detail in raised)):
                    toggle(detail)
                continue
            if what == "barrier":
                asc.pipe_barrier(PIPE[f"PIPE_{detail}"])
                graph.add(0, PIPES if detail == "ALL" else [detail], True, True)
                continue
            first, bursts, length, gap = detail
            tensor = local[first * 8 :]
            if what == "load":
                asc.data_copy(tensor, gm(x), asc.DataCopyParams(bursts, length, 0, gap))
            elif what == "store":
                asc.data_copy(gm(z + n * 32), tensor, asc.DataCopyParams(bursts, length, gap, 0))
            elif what == "fill":
                asc.duplicate(tensor, 1, length * 8, bursts, 1, length + gap)
            else:
                params = asc.UnaryRepeatParams(1, 1, 8, length + gap)
                asc.abs(local[2048:], tensor, length * 8, bursts, params)
            pipe = {"load": "MTE2", "store": "MTE3"}.get(what, "V")
            mode = "write" if what in ("load", "fill") else "read"
            graph.access(0, pipe, (blocks_of(*detail), mode))

    run = launch(kernel, np.ones(64, np.float32), np.zeros(2048, np.float32), strict=False)
    assert {finding.kind for finding in errors(run)} <= {"race"}
    return "race" in kinds(run), bool(graph.races())


@seeded(100)
@given(st.lists(steps, min_size=12, max_size=24))
def test_races_in_ub_agree_with_reachability(candidates):
    # Steps that race are dropped again, so that long programs stay on the edge of being right.
    program = []
    for step in candidates:
        if step[0] not in ("load", "store", "fill", "use"):  # only an access can add a race
            program.append(step)
            continue
        found, expected = run_on_one_core([*program, step])
        assert found == expected, [*program, step]
        program += [] if expected else [step]


CORES = 3


shared_steps = st.one_of(
    st.tuples(st.sampled_from(["read", "write", "atomic"]), st.integers(0, CORES - 1), shapes),
    st.tuples(st.just("order"), st.integers(0, CORES - 1), st.sampled_from(["MTE2", "MTE3"])),
    st.tuples(
        st.just("meet"),
        st.integers(0, 1),  # the mode: all cores, or cores 0 and 1
        st.tuples(*[st.sampled_from(["MTE2", "MTE3"])] * CORES),
    ),
    st.just(("sync_all", 0, None)),
)


def search_between_cores(program):
    graph = Graph()
    for what, who, detail in program:
        if what == "order":
            flag = graph.add(who, [detail], drains=True)[1]
            graph.add(who, ["MTE2" if detail == "MTE3" else "MTE3"], after=[flag])
        elif what in ("meet", "sync_all"):
            cores = range(2 if who else CORES)
            flags = [graph.add(c, [detail[c]] if detail else PIPES, drains=True)[1] for c in cores]
            for core in cores:
                for pipe in PIPES:
                    graph.add(core, [pipe], after=flags)
        else:
            graph.access(who, "MTE2" if what == "read" else "MTE3", (blocks_of(*detail), what))
    return {"race" if a.core == b.core else "core-overlap" for a, b in graph.races()}


def simulate_between_cores(program):
    def kernel(z):
        me, local = asc.get_block_idx(), ub(f32, 0, 4096)
        for n in range(len(program)):
            asc.duplicate(local[n * 32 :], n + 1, 32)  # no two stores write the same values
        drain()
        for n, (what, who, detail) in enumerate(program):
            if what == "sync_all":
                asc.sync_all()
            elif what == "meet":
                if not who or me < 2:
                    asc.cross_core_set_flag(who, who, PIPE[f"PIPE_{detail[me]}"])
                    asc.cross_core_wait_flag(who)
            elif who != me:
                continue
            elif what == "order":
                event = E.MTE2_MTE3 if detail == "MTE2" else E.MTE3_MTE2
                asc.set_flag(event)
                asc.wait_flag(event)
            elif what == "read":
                first, bursts, length, gap = detail
                params = asc.DataCopyParams(bursts, length, gap, 0)
                asc.data_copy(local[n * 32 :], gm(z + first * 8), params)
            else:
                first, bursts, length, gap = detail
                if what == "atomic":
                    asc.set_atomic_add(f32)
                params = asc.DataCopyParams(bursts, length, 0, gap)
                asc.data_copy(gm(z + first * 8), local[n * 32 :], params)
                asc.set_atomic_none()

    run = launch(kernel, np.zeros(256, np.float32), cores=CORES, options=JOINED, strict=False)
    return {finding.kind for finding in errors(run)}


@seeded(50)
@given(st.lists(shared_steps, min_size=10, max_size=18))
def test_races_in_gm_agree_with_reachability(candidates):
    program = []
    for step in candidates:
        if step[0] not in ("read", "write", "atomic"):
            program.append(step)
            continue
        found, expected = (
            f([*program, step]) for f in (simulate_between_cores, search_between_cores)
        )
        assert bool(found) == bool(expected), [*program, step]
        assert found <= expected
        program += [] if expected else [step]


@st.composite
def bursts(draw):
    start, count, length, gap = (draw(st.integers(low, 12)) for low in (0, 1, 1, 0))
    return (
        start,
        count,
        length,
        draw(st.sampled_from([length + gap, 12, 16])) if length < 12 else 12,
    )


@seeded(300)
@given(bursts(), bursts())
def test_shared_bytes_agrees_with_sets_of_bytes(first, second):
    def covered(start, count, length, pitch):
        return {start + n * pitch + i for n in range(count) for i in range(length)}

    space = Space("UB", "UB", 1024)
    found = shared_bytes(strided_span(space, *first), strided_span(space, *second))
    assert found.tolist() == sorted(covered(*first) & covered(*second))


def test_strided_copies_race_where_one_runs_into_the_others_next_burst():
    def kernel(x):
        tile, params = ub(asc.float16, 0, 512), asc.DataCopyParams(4, 2, 0, 2)
        asc.data_copy(tile, gm(x), params)
        asc.data_copy(tile[48:], gm(x), params)

    refused("race", kernel, np.ones(128, np.float16))


@pytest.mark.parametrize(("block", "pipe_waits"), [(1, False), (1, True), (0, False)])
def test_a_strided_write_keeps_the_history_of_its_gaps(block, pipe_waits):
    def kernel(x):
        tile = ub(f32, 0, 32)
        asc.data_copy(tile[8:], gm(x), 8)  # into the gap
        if pipe_waits:
            order(E.MTE2_V)
        asc.data_copy(tile, gm(x), asc.DataCopyParams(2, 1, 0, 1))  # round it
        asc.abs(tile[24:], tile[8 * block :], 8)

    run = launch(kernel, np.ones(16, np.float32), strict=False)
    culprit = line_of(kernel, "into the gap" if block else "round it")
    found = [(each.kind, each.other_site.line) for each in run.findings]
    assert found == ([] if pipe_waits else [("race", culprit)])
