"""Encodes a kernel's PTX for the interpreter, and launches it there."""

import ctypes
import functools
import hashlib
import itertools
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from starfold_gpu.atomic import replacing
from tests.simulator.control_flow import in_order
from tests.simulator.ptx import Statement, read_ptx

WARP = 32
SOURCES = Path(__file__).parent
CACHE = SOURCES.parents[1] / "build" / "simulator"
FLAGS = "-std=c++20 -O3 -march=native -ffp-contract=off -fno-math-errno -fno-trapping-math"

# These two agree with `Slot` and `Instruction` in warp.h.
_FIXED_SLOTS = "_", "%tid.x", "%ctaid.x", "%ntid.x", "%laneid"
_OPERANDS = 6
# The assembler folds nearly all of these into other instructions.
_FREE = "mov.", "cvta.", "ld.param.", "bra.uni"
_WRITING_NO_REGISTER = "st.", "red.", "bar.", "bra", "ret", "exit", "trap"


class Fault(RuntimeError):
    """Something that on a GPU would be an error, a hang or undefined."""


class Counts(NamedTuple):
    instructions: int  # issued by warps
    active_lanes: int  # summed over those
    distinct_lanes: int  # the same, but a half-warp whose lanes have equal inputs counts as one
    requests: int  # instructions that touch memory
    lines: int  # of 128 bytes, summed over those
    longest_instructions: int  # of any one warp
    longest_requests: int


@functools.cache
def _interpreter() -> ctypes.CDLL:
    sources = sorted([*SOURCES.glob("*.h"), *SOURCES.glob("*.cpp")])
    digest = hashlib.sha256(repr([FLAGS, *map(Path.read_text, sources)]).encode()).hexdigest()
    if not (path := CACHE / f"{digest[:24]}.so").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with replacing(path) as staging:
            command = ["g++", *FLAGS.split(), "-shared", "-fPIC", SOURCES / "warps.cpp"]
            subprocess.run([*command, "-o", staging], check=True)
    library = ctypes.CDLL(str(path))
    library.find_operation.restype, library.launch.restype = ctypes.c_int64, ctypes.c_char_p
    return library


def _operation(statement: Statement) -> int:
    opcode = statement.opcode.replace("ld.param", "mov")  # a parameter has a slot of its own
    packs = opcode.startswith("mov") and len(statement.operands) != 2
    if packs or not (found := _interpreter().find_operation(opcode.encode())):
        raise Fault(f"unknown instruction: {statement.opcode} {', '.join(statement.operands)}")
    return found


def _results(statement: Statement) -> int:
    """How many of its first operands it writes."""
    if statement.opcode.startswith(_WRITING_NO_REGISTER):
        return 0
    if statement.opcode.startswith("ld."):
        return len(statement.operands) - 1
    return 2 if statement.opcode.startswith("shfl") else 1


def _share_registers(blocks: list[list[Statement]]) -> list[Statement]:
    """Registers that live within one block share slots, so that a warp fits the host's cache."""
    homes = Counter(
        name
        for block in blocks
        for name in {n for own in block for n in (*own.operands, own.guard)}
    )
    renamed = []
    for block in blocks:
        last = {name: at for at, own in enumerate(block) for name in (*own.operands, own.guard)}
        seen, names, free, fresh = set(), {}, [], itertools.count()
        for at, own in enumerate(block):
            seen.update(own.operands[0 if own.guard else _results(own) :], [own.guard])
            for name in own.operands[: _results(own)]:
                if name not in seen and name != "_" and homes[name] == 1:
                    names[name] = free.pop() if free else f"%t{next(fresh)}"
                seen.add(name)
            operands = tuple(names.get(name, name) for name in own.operands)
            renamed.append(own._replace(operands=operands, guard=names.get(own.guard, own.guard)))
            ending = dict.fromkeys((*own.operands, own.guard))
            free += [names[name] for name in ending if name in names and last[name] == at]
    return renamed


class Program:
    """One kernel, whose parameters must all have 64 bits."""

    def __init__(self, ptx: str) -> None:
        self._ptx = read_ptx(ptx)
        blocks = in_order(self._ptx.blocks)
        self._starts = dict(
            zip(blocks, itertools.accumulate(map(len, blocks.values()), initial=0), strict=False)
        )
        self._statements = list(itertools.chain(*blocks.values()))
        self._slots = {name: at for at, name in enumerate((*_FIXED_SLOTS, *self._ptx.parameters))}
        self._code = np.array([*map(self._encode, _share_registers([*blocks.values()]))], np.int64)
        self._initial = np.array([*map(self._initial_value, self._slots)], np.uint64)

    def _encode(self, statement: Statement) -> list[int]:
        def slot(name: str) -> int:
            return self._slots.setdefault(name, len(self._slots))

        names, offset = statement.operands, statement.offset
        if statement.is_branch:
            names, offset = (), self._starts[names[0]]
        return [
            _operation(statement),
            *map(slot, names + ("_",) * (_OPERANDS - len(names))),
            _results(statement),
            len(names),
            offset,
            slot(statement.guard or "_"),
            statement.negated,
            not statement.opcode.startswith(_FREE),
        ]

    def _initial_value(self, name: str) -> int:
        if name[:2] in ("0f", "0d"):
            return int(name[2:], 16)
        if name[0] in "-0123456789":
            return int(name.rstrip("U"), 0) % 2**64
        known = name in _FIXED_SLOTS or name in self._ptx.parameters or name in self._ptx.addresses
        if not (known or name[-1].isdigit() or name in ("%SP", "%SPL")):
            raise Fault(f"unknown operand: {name}")
        return self._ptx.addresses.get(name, 0xA5A5A5A5A5A5A5A5)

    def launch(
        self,
        blocks: int,
        block: int,
        arguments: Sequence[int | np.ndarray],
        *,
        independent: bool = False,
        counted: bool = False,
        undone: bool = False,
        warps: Sequence[int] | None = None,
        seed: int = 0,
    ) -> Counts:
        """Run the blocks in a shuffled order, or only some `warps`. They may touch only the arrays.

        With `independent`, a block's warps take turns at random, and a random half of a warp's
        lanes runs ahead until it must wait at a collective. Distinct lanes and lines are only
        counted on request. With `undone`, the arrays end as they began.
        """
        if len(arguments) != len(self._ptx.parameters):
            raise TypeError(f"the kernel does not take {len(arguments)} arguments")
        if warps is None:
            by_block = np.arange(blocks * block // WARP).reshape(blocks, -1)
            warps = np.random.default_rng(seed).permutation(by_block).ravel()
        initial, arrays = self._initial.copy(), []
        for slot, argument in enumerate(arguments, len(_FIXED_SLOTS)):
            if isinstance(argument, np.ndarray):
                arrays.append((argument.ctypes.data, argument.nbytes))
            initial[slot] = (
                arrays[-1][0] if isinstance(argument, np.ndarray) else int(argument) % 2**64
            )
        lists = self._code, initial, np.array(arrays, np.int64), np.array(warps, np.int64)
        settings = block, *self._ptx.sizes.values(), independent, counted, undone, seed
        spans = [word for own in lists for word in (own.ctypes.data, len(own))]
        request, outcome = (
            np.array([*spans, *settings]),
            np.zeros(1 + len(Counts._fields), np.int64),
        )
        if fault := _interpreter().launch(request.ctypes, outcome.ctypes):
            at = self._statements[outcome[0]]
            raise Fault(f"{fault.decode()}, at {at.opcode} {', '.join(at.operands)}")
        return Counts(*outcome[1:].tolist())
