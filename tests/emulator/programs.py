"""The package's kernels as programs for the warp simulator."""

import functools

from starfold_gpu.engines.binding import Variant
from tests.simulator.machine import Program
from tests.simulator.ptx import compile_to_ptx

_CHECKS = "#define CHECK_INDEX(index, extent) if ((index) < 0 || (index) >= (extent)) __trap()\n"


@functools.cache
def program_of(variant: Variant, checked: bool = False) -> Program:
    """A `checked` one traps at an index outside its axis, even if that lies within its array."""
    from starfold_gpu.engines.cuda_text import cuda_text

    return Program(compile_to_ptx(_CHECKS * checked + cuda_text(variant)))
