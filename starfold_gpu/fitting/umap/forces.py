"""UMAP's similarity curve, 1 / (1 + a s^b) at a squared distance s, and the forces that it gives.

Per unit of separation, the gradients of its cross-entropy have one form:

    attraction = 2b / (s + s^(1 - b) / a)        repulsion = 2b / (s + a s^(1 + b))

The power and the division are approximated from the floats' bits, as in Schraudolph's fast
exponential and the fast reciprocal. That is good to 0.5%, far finer than the sampling noise.
"""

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

# During the epochs, lengths are multiplied by this. Every squared distance is then 2 or more, so
# one mask gives its mantissa.
UNIT = np.float32(2**21)
SMALLEST_SQUARED = np.float32(1e-12) * UNIT * UNIT
# UMAP adds 0.001 to a repulsion's squared distance, and then clips each axis at 4. Adding more
# bounds it too, at about 10, with no clip to compute.
SOFTENING = np.float32(0.01) * UNIT * UNIT
ATTRACTION, REPULSION = 0, 1
GAIN, EXPONENT, CORRECTION = 0, 1, 2  # where each is among a force's terms

_FROM_2_TO_4 = np.int32(0x407FFFFF)
_EXPONENT_STEP, _BIAS = 2.0**23, 127  # of a float32's bits
# With a mantissa m in [2, 4), a float's bits give m / 2 in place of log2(m). This is the minimax
# cubic for log2(m) - m / 2, lowest power first. It is good to 0.0007.
_LOG_CORRECTION = np.array([-1.1536195, 1.0239407, -0.2629683, 0.01978103])
# The other way, bits give m in place of 2^(m / 2). _SERIES_SCALE * (m^2 + _SERIES_1 m + _SERIES_0)
# is the minimax quadratic for 2^(m / 2) / m in relative error. It is good to 0.35%.
_SERIES_SCALE, _SERIES_1, _SERIES_0 = 0.05842498, np.float32(-5.941050), np.float32(24.939117)
# Subtracting the bits of x from these gives t / x, with t from _LOW to _HIGH. They are the bits of
# sqrt(2) * 2^126, whose mantissa makes _HIGH / _LOW least.
_RECIPROCAL_BITS, _LOW, _HIGH = np.int32(0x7EB504F3), 0.5**0.5, 3 / 8 + 0.125**0.5
# A Newton step makes that t (t + _NEWTON) / x. The parabola is equal at _LOW and _HIGH, and
# _NEWTON_SCALE is the middle of its range.
_NEWTON = np.float32(-_LOW - _HIGH)
_NEWTON_SCALE = -(_LOW * _HIGH + (_LOW + _HIGH) ** 2 / 4) / 2


@functools.lru_cache(maxsize=1024)
def fit_curve(min_dist: float) -> tuple[float, float]:
    """The `a` and `b` nearest to a similarity of 1 up to `min_dist` that then decays as exp(-d)."""
    from scipy.optimize import leastsq

    distance = np.linspace(0, 3, 300)
    wanted = np.exp(-np.maximum(distance - min_dist, 0))
    best, _ = leastsq(lambda ab: 1 / (1 + ab[0] * distance ** (2 * ab[1])) - wanted, (1.0, 1.0))
    # The optimiser's last digits vary with the maths library, and a layout amplifies any change.
    return round(float(best[0]), 5), round(float(best[1]), 5)


def _terms(gain: float, factor: float, exponent: float, scale: float) -> list[float]:
    """For gain / (s + factor s^exponent), where the kernel holds scale * s."""
    offset = np.log2(factor * _SERIES_SCALE) + (np.log2(scale) + _BIAS) * (1 - exponent)
    correction = (exponent * _LOG_CORRECTION + [round(offset, 6), 0, 0, 0]) * _EXPONENT_STEP
    return [gain * scale / _NEWTON_SCALE, exponent, *correction]


def curve_terms(min_dist: float) -> list[list[float]]:
    """The attraction is given its squared distance, and a repulsion half of its softened one."""
    (a, b), area = fit_curve(min_dist), float(UNIT) ** 2
    # The attraction counts twice, as UMAP also moves the far end of a sampled edge.
    return [_terms(-4 * b, 1 / a, 1 - b, area), _terms(2 * b, a, 1 + b, area / 2)]


@device_function
def _mantissa(value: Lanes) -> Lanes:
    """Of a float of 2 or more, scaled into [2, 4)."""
    return bits_float(float_bits(value) & _FROM_2_TO_4)


@device_function
def _rough_power(squared: Lanes, terms: Array) -> Lanes:
    """factor * s^exponent, but for the series in `_add_power`: exp2(exponent * log2(s) + offset).

    A float's bits, read as an integer, are nearly its log2. A cubic corrects that.
    """
    mantissa = _mantissa(squared)
    correction = fma(
        fma(mantissa, terms[CORRECTION + 3], terms[CORRECTION + 2]), mantissa, terms[CORRECTION + 1]
    )
    correction = fma(correction, mantissa, terms[CORRECTION])
    return bits_float(i32(fma(f32(float_bits(squared)), terms[EXPONENT], correction)))


@device_function
def _add_power(squared: Lanes, rough: Lanes) -> Lanes:
    """s + factor * s^exponent, from `_rough_power`'s result."""
    mantissa = _mantissa(rough)
    return fma(fma(mantissa + _SERIES_1, mantissa, _SERIES_0), rough, squared)


@device_function
def _divide(gain: Lanes, divisor: Lanes) -> Lanes:
    """gain / divisor * _NEWTON_SCALE, to 0.012%, at a fraction of a true division's cost."""
    guess = bits_float(_RECIPROCAL_BITS - float_bits(divisor))
    return fma(guess, divisor, _NEWTON) * (guess * gain)


@device_function
def find_strengths(strengths: Array, squared: Array, gains: Array, curve: Array) -> None:
    """gain / (s + factor * s^exponent), for one attraction and then some repulsions.

    The stages are interleaved across the forces, which hides the latency of each instruction.
    """
    for force in range(squared.shape[0]):
        strengths[force] = _rough_power(squared[force], curve[min(force, REPULSION)])
    for force in range(squared.shape[0]):
        strengths[force] = _add_power(squared[force], strengths[force])
    for force in range(squared.shape[0]):
        strengths[force] = _divide(gains[min(force, REPULSION)], strengths[force])
