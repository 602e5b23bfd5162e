"""Turns a kernel into CUDA C++ with CuPy's JIT. All use of CuPy's private parts is here.

The JIT runs in its "numpy" mode, where literals and loop counters have 64 bits as in Numba.
"""

import functools
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from types import MethodType
from typing import Any

import cupy
import numpy as np
from cupyx.jit import _compile, _cuda_types
from cupyx.jit._builtin_funcs import RangeFunc
from cupyx.jit._internal_types import BuiltinFunc, Data

from starfold_gpu.engines import binding
from starfold_gpu.engines.language import DIMS, IN_WARP, LANES, Builtin, DeviceFunction, Kernel

BLOCK = 128  # threads
_PRELUDE = Path(__file__).with_name("cuda_prelude.cuh")
_INDEX = _cuda_types.Scalar(np.int64)


class _Tuple(_cuda_types.Tuple):
    """CuPy's own has no hash, and so cannot be the type of a helper's argument."""

    def __hash__(self) -> int:
        return hash(str(self))


class _Helper(BuiltinFunc):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def call(self, environment: Any, *arguments: Any) -> Any:
        values = [Data.init(argument, environment) for argument in arguments]
        kinds = tuple(
            _Tuple(kind.types) if isinstance(kind, _cuda_types.Tuple) else kind
            for kind in (value.ctype for value in values)
        )
        name, result = _compile._transpile_func_obj(
            self._function, ["__device__"], "numpy", kinds, None, environment.generated
        )
        return Data(f"{name}({', '.join(value.code for value in values)})", result)


def _array(dtype: np.dtype, ndim: int) -> Any:
    return _cuda_types.CArray(dtype, ndim, is_c_contiguous=True, index_32_bits=False)


class _Record(_cuda_types.TypeBase):
    def __init__(self, parameter: binding.RecordParameter) -> None:
        self._name = parameter.record.__name__
        self._fields = {name: _cuda_type(field) for name, field in parameter.fields.items()}
        for name in self._fields:  # the JIT reads `a.b` by calling the method `b` of a's type
            setattr(self, name, MethodType(_Record._member, (name, self._fields[name])))

    @staticmethod
    def _member(field: tuple[str, Any], record: Any) -> Any:
        return Data(f"{record.code}.{field[0]}", field[1])

    def __str__(self) -> str:
        return self._name

    def _definition(self) -> str:
        members = " ".join(f"{kind} {name};" for name, kind in self._fields.items())
        return f"struct {self} {{ {members} }};"


def _cuda_type(parameter: binding.Parameter) -> Any:
    if isinstance(parameter, binding.ArrayParameter):
        return _array(parameter.dtype, len(parameter.axes))
    return _Record(parameter) if isinstance(parameter, binding.RecordParameter) else _INDEX


def _common(*kinds: Any) -> Any:
    return _cuda_types.Scalar(np.result_type(*(kind.dtype for kind in kinds)))


class _Call(BuiltinFunc):
    """A function of the prelude, with the rule that gives its type from its arguments'."""

    def __init__(self, name: str, result: Callable[..., Any]) -> None:
        self._name, self._result = name, result

    def call(self, environment: Any, *arguments: Any) -> Any:
        values = [Data.init(argument, environment) for argument in arguments]
        result = self._result(*(value.ctype for value in values))
        explicit = f"<{result}>" if self._name in ("min", "max", "where") else ""
        codes = ", ".join(value.code for value in values)
        return Data(f"builtin::{self._name}{explicit}({codes})", result)


class _Storage(_cuda_types.TypeBase):
    def __init__(self, element: Any, size: int, is_shared: bool) -> None:
        self._element, self._size, self._is_shared = element, size, is_shared

    def declvar(self, name: str, _: Any) -> str:
        if self._is_shared:
            return f"SHARED({self._element}, {name}, {self._size})"
        return f"{self._element} {name}[{self._size}]"


class _NewArray(BuiltinFunc):
    def __init__(self, name: str) -> None:
        self._name = name

    def call(self, environment: Any, size: Any, value: Any) -> Any:
        value, name = Data.init(value, environment), environment.get_fresh_variable_name("_local")
        storage = Data(name, _cuda_types.Unknown())
        storage.ctype = _Storage(value.ctype, size.obj, self._name == "shared")
        environment.decls[name] = environment.locals[name] = storage
        return Data(f"builtin::{self._name}({name}, {value.code})", _array(value.ctype.dtype, 1))


class _Unrolled(RangeFunc):
    def call(self, environment: Any, *arguments: Any) -> Any:
        loop = super().call(environment, *arguments)
        loop.unroll = True  # the JIT refuses this for a length that only NVRTC can see is constant
        return loop


def _always(dtype: Any) -> Callable[..., Any]:
    return lambda *_: _cuda_types.Scalar(dtype)


_RESULTS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("min", "max", "fma", "sqrt", "each_lane"), _common),
    **dict.fromkeys(("float_bits", "lane_numbers", "least_lane", "sum_lanes"), _always(np.int32)),
    **dict.fromkeys(
        ("store", "gather_rows", "load_rows", "store_rows", "prefetch", "atomic_add", "atomic_min"),
        lambda *_: _cuda_types.void,
    ),
    "bits_float": _always(np.float32),
    "any_lane": _always(np.bool_),
    **dict.fromkeys(("sync_lanes", "count_into"), lambda *_: _cuda_types.void),
    **dict.fromkeys(("count_lanes", "first_lane", "append", "enqueue"), _always(np.int64)),
    "where": lambda *kinds: _common(*kinds[1:]),
    **dict.fromkeys(("in_lane", "shift_lanes"), lambda *kinds: kinds[0]),
    "load": lambda *kinds: kinds[0].child_type,
}
_BUILTINS: dict[str, Any] = {name: _Call(name, rule) for name, rule in _RESULTS.items()}
_BUILTINS |= {name: _NewArray(name) for name in ("local", "scratch", "buffer", "shared")}
_BUILTINS["unrolled"] = _Unrolled()


@functools.cache
def _rebound(function: Callable[..., Any], dims: int, lanes: int) -> Callable[..., Any]:
    constants = {LANES: lanes, DIMS: dims, IN_WARP: lanes > 1}

    def translate(value: Any) -> Any:
        if isinstance(value, Builtin):
            return constants[value] if value in constants else _BUILTINS[value.name]
        if isinstance(value, DeviceFunction):
            return _Helper(_rebound(value.function, dims, lanes))
        return value

    return binding.rebind(function, translate)


def _entry_point(kernel: Kernel, lengths: dict[str, int], body: str) -> str:
    """The `__global__` function: it regroups the words of `binding.flatten` and calls the body.

    A launch may cover only a part of the grid, from the thread `first` on. A CUDA graph repeats
    its arguments, so a step counts from `*steps_done` unless that is null.
    """
    declared = ["Index step", "Index* steps_done", "Index first", "Index entries", "Index items"]

    def word(kind: str) -> str:
        declared.append(f"{kind} word{len(declared)}")
        return declared[-1].split()[-1]

    def gather(parameter: binding.Parameter) -> str:
        if isinstance(parameter, binding.RecordParameter):
            return "{" + ", ".join(map(gather, parameter.fields.values())) + "}"
        if isinstance(parameter, binding.ArrayParameter):
            pointer = word(f"{_cuda_types.Scalar(parameter.dtype)}*")
            if length := lengths.get(parameter.axes[-1]):  # so that runs of loads become one
                alignment = math.gcd(length * parameter.dtype.itemsize, 16)
                pointer = f"aligned<{alignment}>({pointer})"
            given = [(lengths.get(axis), word("Index")) for axis in parameter.axes]
            extents = (str(fixed or name) for fixed, name in given)
            return "{" + pointer + ", {{" + ", ".join(extents) + "}}}"
        return word("Index")

    arguments = ["step + (steps_done ? *steps_done : 0)"] * kernel.stepped
    arguments += "thread / items", "thread % items & -LANES"
    arguments += map(gather, binding.parameters(kernel).values())
    return f"""
extern "C" __global__ void launch_{kernel.name}({", ".join(declared)}) {{
  const Index thread = first + Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (thread < entries * items) {body}({", ".join(arguments)});
}}
"""


def text_digest(variant: binding.Variant) -> str:
    """Of all that `cuda_text` depends on. Making the text takes longer than loading its code."""
    kernel, *constants = variant
    context = binding.parameters(kernel), kernel.fixed_axes, constants, cupy.__version__
    return binding.source_digest(kernel.function, (__file__, str(_PRELUDE)), *context)


@functools.cache
def cuda_text(variant: binding.Variant) -> str:
    """A whole translation unit, whose one kernel is `launch_<name>`."""
    kernel, dims, lanes, lengths = variant
    supplied = [_cuda_type(parameter) for parameter in binding.parameters(kernel).values()]
    signature = [_INDEX] * (2 + kernel.stepped) + supplied
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Decorator .* may not supported")
        result = _compile.transpile(
            _rebound(kernel.function, dims, lanes),
            ["__device__"],
            "numpy",
            signature,
            _cuda_types.void,
        )
    functions = result.code.replace('#include "cupy/float16.cuh"', "")
    fixed = dict(zip(kernel.fixed_axes, lengths, strict=True))
    records = {kind._definition(): None for kind in supplied if isinstance(kind, _Record)}
    return "\n".join(
        [
            f"#define BLOCK {BLOCK}\n#define LANES {lanes}",
            _PRELUDE.read_text(),
            *records,
            functions.replace("__device__", "INLINE").replace("ptrdiff_t", "Index"),
            _entry_point(kernel, fixed | binding.constant_lengths(kernel), result.func_name),
        ]
    )
