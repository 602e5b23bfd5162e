"""UMAP's similarity curve, 1 / (1 + a d^2b), and the forces that its cross-entropy gives."""

import functools

import numpy as np

from starfold_gpu.engines.language import (
    Array,
    Lanes,
    bits_float,
    device_function,
    f32,
    float_bits,
    fma,
    i32,
)

# UMAP softens a push by 0.001 and then clips each axis at 4. Softening by more bounds it too,
# at about 10, with no clip to compute.
SOFTENING = np.float32(0.01)

_MANTISSA, _EXPONENT, _ONE = np.int32(0x007FFFFF), np.int32(0x7F800000), np.int32(0x3F800000)
_OCTAVE = 2.0**23  # of a float32's bits
# On [1, 2], log2(m) is m - 1 plus this cubic, to within 0.001.
_LOG_BOW = np.convolve(np.convolve([1, -1], [-1, 2]), [-0.1592, 0.5821])
_EXP_BOW = np.float32(0.3397)  # 2^(m - 1) is about m - bow * (m - 1) * (2 - m)


@functools.lru_cache(maxsize=1024)
def fit_curve(min_dist: float) -> tuple[float, float]:
    """The `a` and `b` nearest to a similarity of 1 up to `min_dist` that then decays as exp(-d)."""
    from scipy.optimize import leastsq

    distance = np.linspace(0, 3, 300)
    wanted = np.exp(-np.maximum(distance - min_dist, 0))
    best, _ = leastsq(lambda ab: 1 / (1 + ab[0] * distance ** (2 * ab[1])) - wanted, (1.0, 1.0))
    # The optimiser's last digits vary with the maths library, and a layout amplifies any change.
    return round(float(best[0]), 5), round(float(best[1]), 5)


def curve_terms(min_dist: float) -> list[float]:
    """`b`, then the coefficients of log2(a d^2b) in the bits and the mantissa of d^2."""
    a, b = fit_curve(min_dist)
    cubic = b * _LOG_BOW
    cubic[-1] += round(np.log2(a), 6) + 127 * (1 - b)
    return [b, *(cubic * _OCTAVE)]


Curve = tuple[float, float, float, float, float]


@device_function
def load_curve(terms: Array) -> Curve:
    return terms[0], terms[1], terms[2], terms[3], terms[4]


@device_function
def _mantissa(bits: Lanes) -> Lanes:
    return bits_float((bits & _MANTISSA) | _ONE)


@device_function
def odds(squared: Lanes, curve: Curve) -> Lanes:
    """a d^2b to within 0.5%, read off the float's own bits: far finer than the sampling noise."""
    bits = float_bits(squared)
    mantissa = _mantissa(bits)
    bowed = fma(fma(fma(mantissa, curve[1], curve[2]), mantissa, curve[3]), mantissa, curve[4])
    power = i32(fma(f32(bits), curve[0], bowed))
    rest = _mantissa(power)
    series = fma(fma(rest, _EXP_BOW, f32(1) - f32(3) * _EXP_BOW), rest, f32(2) * _EXP_BOW)
    return series * bits_float(power & _EXPONENT)


@device_function
def attraction(squared: Lanes, curve: Curve) -> Lanes:
    """The gradient of -log(similarity), per unit of separation."""
    ratio = odds(squared, curve)
    return f32(2) * curve[0] * ratio / fma(squared, ratio, squared)


@device_function
def repulsion(squared: Lanes, curve: Curve) -> Lanes:
    """The gradient of log(1 - similarity), per unit of separation, softened."""
    softened = squared + SOFTENING
    return f32(2) * curve[0] / fma(softened, odds(squared, curve), softened)
