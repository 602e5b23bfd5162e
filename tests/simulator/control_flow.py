"""Orders a kernel's blocks so that running the earliest waiting lanes first reconverges a warp.

A block comes after all that lead to it, a loop's blocks lie together, and every jump back passes
through a latch at the loop's end. That is Bourdoncle's weak topological order.
"""

from graphlib import TopologicalSorter

import numpy as np
from scipy.sparse.csgraph import connected_components

from tests.simulator.ptx import Statement

Blocks = dict[str, list[Statement]]


def _targets(block: list[Statement]) -> list[str]:
    return [statement.operands[0] for statement in block if statement.is_branch]


def _components(blocks: Blocks) -> list[list[str]]:
    """The strongly connected ones, each after those that lead to it."""
    numbers = {label: number for number, label in enumerate(blocks)}
    edges = np.zeros((len(blocks), len(blocks)), bool)
    for label, block in blocks.items():
        edges[numbers[label], [numbers[to] for to in _targets(block) if to in blocks]] = True
    count, owners = connected_components(edges, connection="strong")
    order = TopologicalSorter(dict.fromkeys(range(count), ()))
    for source, target in owners[np.argwhere(edges)].tolist():
        if source != target:
            order.add(target, source)
    labels = np.array(list(blocks))
    return [labels[owners == component].tolist() for component in order.static_order()]


def _redirect(block: list[Statement], old: str, new: str) -> list[Statement]:
    return [own._replace(operands=(new,)) if own.operands == (old,) else own for own in block]


def in_order(blocks: Blocks) -> Blocks:
    ordered = {}
    for members in _components(blocks):
        if len(members) == 1 and members[0] not in _targets(blocks[members[0]]):
            ordered[members[0]] = blocks[members[0]]
            continue
        entered = {to for label in blocks.keys() - members for to in _targets(blocks[label])}
        header = next((label for label in members if label in entered), members[0])
        latch = f"latch of {header}"
        ordered |= in_order({label: _redirect(blocks[label], header, latch) for label in members})
        ordered[latch] = [Statement("bra.uni", (header,))]
    return ordered
