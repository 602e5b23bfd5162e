"""The warp simulator, on hand-written CUDA whose outcome, counts or fault are known."""

import numpy as np
import pytest

from tests.helpers import require_cuda_tools
from tests.simulator.machine import Fault, Program
from tests.simulator.ptx import compile_to_ptx

LANE = np.arange(32)


@pytest.fixture(autouse=True)
def _cuda_tools():
    require_cuda_tools()


def run(body, x=LANE, dtype="i4", blocks=1, block=32, **options):
    """Launches `body` on the input x and an output y of its shape. Returns y and the counts."""
    kind = {"i4": "int", "i8": "long long", "f4": "float"}[dtype]
    text = f"""extern "C" __global__ void test({kind}* x, {kind}* y) {{
      const int i = threadIdx.x; const unsigned all = ~0u; {body} }}"""
    memory = np.zeros(2 * len(x) + 128, dtype)
    memory = memory[-memory.ctypes.data % 128 // memory.itemsize :]
    given, y = memory[: len(x)], memory[len(x) + 32 :][: len(x)]
    given[:] = x
    counts = Program(compile_to_ptx(text)).launch(blocks, block, [given, y], **options)
    return y, counts


@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y[i] = __ballot_sync(all, x[i] < 3);", 7),
        ("y[i] = __any_sync(i < 16 ? 0xFFFF : 0xFFFF0000, x[i] == 20);", LANE >= 16),
        ("y[i] = __all_sync(i < 16 ? 0xFFFF : 0xFFFF0000, x[i] != 20);", LANE < 16),
        ("y[i] = __shfl_sync(all, x[i], 19, 16);", LANE // 16 * 16 + 3),
        ("y[i] = __shfl_xor_sync(all, x[i], 5);", LANE ^ 5),
        ("y[i] = __shfl_up_sync(all, x[i], 2, 8);", np.where(LANE % 8 < 2, LANE, LANE - 2)),
        ("y[i] = __shfl_down_sync(all, x[i], 2, 8);", np.where(LANE % 8 > 5, LANE, LANE + 2)),
        ("y[i] = __reduce_add_sync(all, x[i]);", 496),
        ("y[i] = __reduce_min_sync(all, -x[i]) * __reduce_max_sync(all, x[i] - 29);", -62),
        ("y[i] = __match_any_sync(all, x[i] / 2);", (3 << LANE // 2 * 2).astype("i4")),
        ("if (i < 5) y[i] = __popc(__ballot_sync(31, 1));", 5 * (LANE < 5)),
        ("__shared__ int s[32]; s[i] = x[i]; __syncwarp(); y[i] = s[31 - i];", 31 - LANE),
        ("y[i] = atomicAdd(x, 2) % 2; __syncwarp(); y[i] += x[0];", 64),
        ("int n = 0; for (int k = x[i]; k; k >>= 1) n += k & 1; y[i] = n;", np.bitwise_count(LANE)),
    ],
)
def test_outcomes(body, expected, independent):
    assert np.array_equal(run(body, independent=independent)[0], np.broadcast_to(expected, 32))


@pytest.mark.parametrize(
    ("dtype", "formula", "oracle"),
    [
        ("i8", "a * b - (a >> 7) + (b << 9)", lambda a, b: a * b - (a >> 7) + (b << 9)),
        ("i8", "a % 1000 + a / (b >> 40)", lambda a, b: np.fmod(a, 1000) + divided(a, b >> 40)),
        (
            "i4",
            "max(a, b) ^ ((unsigned)a >> 3)",
            lambda a, b: np.maximum(a, b) ^ (a >> 3 & 2**29 - 1),
        ),
        (
            "f4",
            "sqrtf(a * a + b * b) / fminf(a, b)",
            lambda a, b: np.sqrt(a * a + b * b) / np.fmin(a, b),
        ),
        ("f4", "a < b ? (int)(a / 7) : -b", lambda a, b: np.where(a < b, np.trunc(a / 7), -b)),
    ],
)
def test_arithmetic_is_numpys(dtype, formula, oracle):
    most = 2 ** (62 if dtype == "i8" else 30)
    x = np.random.default_rng(0).integers(-most, most, 128).astype(dtype)
    found, _ = run(f"auto a = x[i], b = x[127 - i]; y[i] = {formula};", x, dtype, block=128)
    assert np.array_equal(found, oracle(x, x[::-1]))


def divided(a, b):
    return (a - np.fmod(a, b)) // b


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("if (x[i] != 7) y[i] = __ballot_sync(all, 1);", "does not reach"),
        ("for (int k = 0; k < x[i]; ++k) y[i] += __any_sync(all, y[i]);", "does not reach"),
        ("y[i] = __ballot_sync(0xFFFF, 1);", "lane 16 disagrees"),
        ("y[i] = __ballot_sync(i ? all : 3, 1);", "lane 0 disagrees"),
        ("if (i < 16) y[i] = __shfl_sync(0xFFFF, x[i], 20);", "outside its mask"),
        ("y[i] = x[i + 1];", "lane 31 is out of bounds"),
        ("y[i - 1] = 0;", "lane 0 is out of bounds"),
        ("int own[8] = {}; own[x[0]] = 1; y[i] = own[x[i]];", "lane 8 is out of bounds"),
        ("__shared__ int s[31]; s[i] = 1; __syncwarp(); y[i] = s[x[0]];", "31 is out of bounds"),
        ("int4 four = *(int4*)(x + 2); y[i] = four.x + four.y + four.z + four.w;", "misaligned"),
        ("y[i] = 9 / x[i];", "divided by zero"),
        ("y[i] = (int)(x[i] * 1e8f);", "does not fit"),
        ("if (x[i] == 9) __trap();", "trapped"),
        ("y[i] = __sinf(x[i]);", "unknown instruction: sin.approx"),
        ("y[i] = 1; __syncthreads();", "unknown instruction: bar.sync"),
        ("y[i] = blockIdx.y;", "unknown operand: %ctaid.y"),
    ],
)
def test_faults(body, words):
    with pytest.raises(Fault, match=words):
        run(body)


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = x[i]; {wait} x[i] = y[x[i] ^ 1]; __syncwarp(); y[i] = x[i];",
        "int old = x[0]; {wait} x[0] = old + 1; __syncwarp(); y[i] = (i ^ 1) * x[0];",
    ],
)
def test_code_that_assumes_lockstep_fails_when_lanes_run_apart(body):
    def is_right(wait, independent):
        return np.array_equal(run(body.format(wait=wait), independent=independent)[0], LANE ^ 1)

    assert is_right("", False) and not is_right("", True) and is_right("__syncwarp();", True)


def test_warps_race_when_they_take_turns():
    body = "if (i % 32 == 0) for (int k = 0; k < x[31]; ++k) y[x[0]] += 1;"
    assert run(body, block=128)[0][0] == 4 * 31 > run(body, block=128, independent=True)[0][0]


@pytest.mark.parametrize(
    ("body", "requests", "lines"),
    [
        ("y[i] = x[0];", 2, 2),
        ("y[i] = x[i + 1];", 2, 3),
        ("y[i] = x[32 * i];", 2, 33),
        ("((int4*)y)[i] = ((int4*)x)[8 * i];", 2, 36),
        ("atomicAdd(y + i / 99, i);", 1, 32),
        ("__shared__ int s[64]; s[2 * i] = i; __syncwarp(); y[i] = s[0];", 3, 4),
    ],
)
def test_cache_lines(body, requests, lines):
    _, counts = run(body, np.arange(1024), counted=True)
    assert (counts.requests, counts.lines) == (requests, lines)


def test_instructions_and_lanes():
    """Lane n loops n + 1 times. The loop's exit is written first, yet runs once for all."""
    program = Program("""
    .entry test() {
        mov.u32 %r1, %tid.x;
        mov.u32 %r2, 0;
        bra.uni LOOP;
    DONE:
        add.s32 %r3, %r1, 1;
        ret;
    LOOP:
        add.s32 %r2, %r2, 1;
        setp.gt.s32 %p1, %r2, %r1;
        @%p1 bra DONE;
        bra.uni LOOP;
    }""")
    counts, turns = program.launch(2, 32, [], counted=True), 32 * 33 // 2
    assert (counts.instructions, counts.longest_instructions) == (2 * 98, 3 * 32 + 2)
    assert counts.active_lanes == 2 * (3 * turns + 2 * 32)
    # Each half-warp repeats the counting and the `ret`, and the branch if none of it is leaving.
    counting, branching = 16 + 32, turns - 16 * 15
    assert counts.distinct_lanes == 2 * (counting + turns + branching + 32 + 2)


def test_chosen_warps_run_and_can_be_undone():
    body, x = "y[blockIdx.x * 64 + i] = 1;", np.arange(128)
    assert np.array_equal(run(body, x, block=64, warps=[2])[0], x // 32 == 2)
    assert not run(body, x, blocks=2, block=64, undone=True)[0].any()
