"""Compiles a kernel to machine code with Numba, through its disk cache."""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import cgutils, codegen, event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from starfold_gpu.engines import binding, numba_lanes, numba_memory
from starfold_gpu.engines.host_code import cached_njit
from starfold_gpu.engines.language import DIMS, LANES, Builtin, DeviceFunction, Kernel, prefetch
from starfold_gpu.engines.numba_memory import is_raised
from starfold_gpu.progress import announce_compiling

# Stand-ins for what `compile_kernel` binds in its copy of `_run`.
_body: Any = None
_unpack: Any = None
_STEPPED = False

_Span = types.UniTuple(types.int64, 2)
_SIGNATURE = types.none(_Span, _Span, _Span, types.int64[::1], types.int64)


def _run(steps: Any, entries: Any, items: Any, words: Any, stop_flag: int) -> None:
    arguments = _unpack(words)
    for step in range(steps[0], steps[1]):
        for entry in range(entries[0], entries[1]):
            for item in range(items[0], items[1], LANES):
                if is_raised(stop_flag):
                    return
                if _STEPPED:
                    _body(step, entry, item, *arguments)
                else:
                    _body(entry, item, *arguments)


@cached_njit
def _first_byte(data: Any) -> int:
    return data.ctypes.data


def address(array: np.ndarray) -> int:
    """`array.ctypes.data` at a third of the cost, which a small table pays at every launch."""
    return _first_byte(np.frombuffer(array, np.uint8))


def _numba_type(parameter: binding.Parameter) -> Any:
    if isinstance(parameter, binding.ArrayParameter):
        return numba_memory.View(numba.from_dtype(parameter.dtype), len(parameter.axes))
    if isinstance(parameter, binding.RecordParameter):
        fields = [_numba_type(field) for field in parameter.fields.values()]
        return types.BaseTuple.from_types(fields, parameter.record)
    return types.int64


def _unpacker(kernel: Kernel) -> Any:
    """The inverse of `binding.flatten`, in compiled code."""
    parameters = binding.parameters(kernel).values()
    arguments = types.Tuple([_numba_type(own) for own in parameters])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        words = (builder.load(cgutils.gep(builder, data, i)) for i in itertools.count())

        def read(parameter: binding.Parameter, words: Iterator[Any]) -> Any:
            kind = _numba_type(parameter)
            if isinstance(parameter, binding.RecordParameter):
                fields = [read(field, words) for field in parameter.fields.values()]
                return context.make_tuple(builder, kind, fields)
            if isinstance(parameter, binding.ArrayParameter):
                pointer_type = context.get_value_type(kind.dtype).as_pointer()
                pointer = builder.inttoptr(next(words), pointer_type)
                given = zip(parameter.constants, words, strict=False)
                extents = [word.type(length) if length else word for length, word in given]
                return numba_memory.make_view(builder, pointer, extents)
            return next(words)

        return context.make_tuple(builder, arguments, [read(own, words) for own in parameters])

    return intrinsic(lambda _, words: (arguments(words), generate))


@functools.cache
def _builtins(lanes: int) -> dict[str, Any]:
    modules = (numba_lanes, numba_memory)
    return {k: v for m in modules for k, v in (m.BUILTINS | m.of_width(lanes)).items()}


def _unique_name(function: Callable[..., Any], lanes: int, dims: int, *context: Any) -> str:
    """Numba keys its cache and its symbols by name, so the name must cover all that goes in."""
    digest = binding.source_digest(
        function, (numba_lanes.__file__, numba_memory.__file__), *context
    )
    return f"{function.__name__}_{lanes}_{dims}_{digest}"


@intrinsic
def _ignore_hint(_: Any, array: Any, index: Any) -> Any:
    return types.none(array, index), lambda *_: None


@functools.cache
def _inlined(function: Callable[..., Any], lanes: int, dims: int, prefetches: bool) -> Any:
    def translate(value: Any) -> Any:
        if value is prefetch and not prefetches:
            return _ignore_hint
        if isinstance(value, Builtin):
            return dims if value == DIMS else _builtins(lanes)[value.name]
        if isinstance(value, DeviceFunction):
            used = list(binding.dependencies(value.function))  # else one version serves all
            own_dims = dims if DIMS in used else 0
            return _inlined(value.function, lanes, own_dims, prefetches or prefetch not in used)
        return numba_lanes.CASTS.get(value, value)

    copy = binding.rebind(function, translate)
    copy.__qualname__ = _unique_name(function, lanes, dims, prefetches)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(copy, forceinline=True, error_model="numpy", **options)


class _Announcer(event.Listener):
    def on_start(self, _: Any) -> None:
        announce_compiling()

    def on_end(self, _: Any) -> None:
        """Numba requires this method; the end of a compilation is not news."""


@contextmanager
def _order_kept() -> Iterator[None]:
    """To save registers, LLVM would finish one chain of operations before it starts the next.

    The option holds for the whole process, so no one else may compile meanwhile.
    """
    with global_compiler_lock:
        llvm.set_option("", "-enable-misched=false")
        try:
            yield
        finally:
            llvm.set_option("", "-enable-misched=true")


def _register_lanes() -> int:
    return 16 if "+avx512f" in codegen.get_host_cpu_features() else 8


@functools.cache
def compile_kernel(kernel: Kernel, dims: int) -> Callable[..., None]:
    """A `_run` for this kernel, which releases the GIL."""
    lanes = min(kernel.lanes, _register_lanes()) if kernel.as_written else kernel.lanes
    scope = {
        "__name__": __name__,
        "is_raised": is_raised,
        "LANES": lanes,
        "_STEPPED": kernel.stepped,
        "_body": _inlined(kernel.function, lanes, dims, kernel.prefetches),
        "_unpack": _unpacker(kernel),
    }
    run = FunctionType(_run.__code__, scope)
    context = binding.parameters(kernel), kernel.as_written, kernel.prefetches
    run.__qualname__ = _unique_name(kernel.function, lanes, dims, *context)
    order = _order_kept() if kernel.as_written else nullcontext()
    compiled = cached_njit(run, nogil=True, no_cfunc_wrapper=True)
    is_kept = compiled.stats.cache_path is not None
    news = event.install_listener("numba:compile", _Announcer()) if is_kept else nullcontext()
    with news, order:
        compiled.compile(_SIGNATURE)
    compiled.disable_compile()
    return compiled
