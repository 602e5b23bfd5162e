"""From CUDA C++ to the basic blocks of its one kernel's PTX."""

import re
from typing import NamedTuple

_STATEMENT = re.compile(r"(?:@(!?)(%?\w+)\s+)?(\S+)\s*(.*)", re.DOTALL)
_ARRAY = re.compile(r"\.(local|shared)\s+\.align\s+(\d+)\s+\.b8\s+(\S+)\[(\d+)\]")


class Statement(NamedTuple):
    opcode: str
    operands: tuple[str, ...] = ()  # with vectors spelt out, and an address as its base
    offset: int = 0  # of that address
    guard: str = ""
    negated: bool = False

    @property
    def is_branch(self) -> bool:
        return self.opcode in ("bra", "bra.uni")

    @property
    def ends_block(self) -> bool:
        return self.is_branch or self.opcode in ("ret", "exit", "trap")


class Ptx(NamedTuple):
    parameters: list[str]
    blocks: dict[str, list[Statement]]  # the entry first. None falls through to the next
    addresses: dict[str, int]  # of local and shared arrays, each in its own space
    sizes: dict[str, int]  # of those two spaces


def compile_to_ptx(text: str, architecture: str = "90") -> str:
    """With the engine's own options, so this is what NVRTC gives its assembler."""
    from starfold_gpu.engines.cuda_code import OPTIONS, nvrtc  # CuPy is optional

    program = nvrtc.createProgram(text, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f"-arch=compute_{architecture}"))
        return nvrtc.getPTX(program).decode()
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)


def _statement(text: str) -> Statement:
    negated, guard, opcode, rest = _STATEMENT.fullmatch(text).groups("")
    offset = re.search(r"\+(-?\d+)\]", rest)
    operands = re.findall(r"[^\s,{}\[\]|]+", re.sub(r"\+-?\d+\]", "]", rest))
    if opcode.startswith("shfl") and "|" not in rest:
        operands.insert(1, "_")  # its second result is optional
    return Statement(opcode, tuple(operands), int(offset[1]) if offset else 0, guard, bool(negated))


def _blocks(body: str) -> dict[str, list[Statement]]:
    blocks = {"entry": (current := [])}

    def begin(label: str) -> list[Statement]:
        if not current or current[-1].guard or not current[-1].ends_block:
            current.append(Statement("bra.uni", (label,)))
        return blocks.setdefault(label, [])

    for label, text in re.findall(r"([$\w]+):|([^\s{};][^;]*);", body):
        if label:
            current = begin(label)
        elif not text.startswith("."):
            if current and current[-1].ends_block:
                current = begin(f"block {len(blocks)}")
            current.append(_statement(text))
    return blocks


def read_ptx(text: str) -> Ptx:
    text = re.sub(r"//.*", "", text)
    ((head, body),) = re.findall(r"\.entry[^(]*\((.*?)\)[^{]*\{(.*)\}", text, re.DOTALL)
    addresses, sizes = {}, {"local": 0, "shared": 0}
    for space, alignment, name, size in _ARRAY.findall(text):
        addresses[name] = sizes[space] + -sizes[space] % int(alignment)
        sizes[space] = addresses[name] + int(size)
    return Ptx(re.findall(r"\w+_param_\d+", head), _blocks(body), addresses, sizes)
