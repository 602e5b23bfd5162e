"""UMAP's similarity curve, 1 / (1 + a s^b) at a squared distance s, and the forces that it gives.

Per unit of separation, the gradients of its cross-entropy have one form:

    pull = 2b / (s + s^(1 - b) / a)        push = 2b / (s + a s^(1 + b))

Both are read off the floats' own bits, to within 0.5%: far finer than the sampling noise.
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

# Layouts move in lengths this many times longer. Every squared distance is then 2 or more, and
# one mask gives its mantissa.
UNIT = np.float32(2**21)
NEAREST = np.float32(1e-12) * UNIT * UNIT
# UMAP adds 0.001 to a push's squared distance, and then clips each axis at 4. Adding more bounds
# it too, at about 10, with no clip to compute.
SOFTENING = np.float32(0.01) * UNIT * UNIT
PULL, PUSH = 0, 1
GAIN, EXPONENT, BOW = 0, 1, 2  # where each is among a force's terms

_FROM_2_TO_4 = np.int32(0x407FFFFF)
_OCTAVE, _BIAS = 2.0**23, 127  # of a float32's bits
# Minimax fits in a mantissa m: what log2 adds to a float's bits, to within 0.0007, and what exp2
# multiplies them by, _SERIES_SCALE * (m^2 + _SERIES_1 m + _SERIES_0), to within 0.35%.
_LOG_BOW = np.array([-1.1536195, 1.0239407, -0.2629683, 0.01978103])
_SERIES_SCALE, _SERIES_1, _SERIES_0 = 0.05842498, np.float32(-5.941050), np.float32(24.939117)
# Taking a float's bits from these leaves _LOW to _HIGH times its reciprocal.
_INVERTER, _LOW, _HIGH = np.int32(0x7EB504F3), 0.5**0.5, 3 / 8 + 0.125**0.5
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
    bow = (exponent * _LOG_BOW + [round(offset, 6), 0, 0, 0]) * _OCTAVE
    return [gain * scale / _NEWTON_SCALE, exponent, *bow]


def curve_terms(min_dist: float) -> list[list[float]]:
    """A pull is given its squared distance, and a push half of its softened one."""
    (a, b), area = fit_curve(min_dist), float(UNIT) ** 2
    # The pull counts twice, as UMAP also moves a row when it is the far end of a sampled edge.
    return [_terms(-4 * b, 1 / a, 1 - b, area), _terms(2 * b, a, 1 + b, area / 2)]


@device_function
def _mantissa(value: Lanes) -> Lanes:
    return bits_float(float_bits(value) & _FROM_2_TO_4)


@device_function
def _rough_power(squared: Lanes, terms: Array) -> Lanes:
    """A float's bits are nearly its logarithm, so scaling them nearly raises it to a power."""
    mantissa = _mantissa(squared)
    bow = fma(fma(mantissa, terms[BOW + 3], terms[BOW + 2]), mantissa, terms[BOW + 1])
    bow = fma(bow, mantissa, terms[BOW])
    return bits_float(i32(fma(f32(float_bits(squared)), terms[EXPONENT], bow)))


@device_function
def _add_power(squared: Lanes, rough: Lanes) -> Lanes:
    mantissa = _mantissa(rough)
    return fma(fma(mantissa + _SERIES_1, mantissa, _SERIES_0), rough, squared)


@device_function
def _divide(gain: Lanes, divisor: Lanes) -> Lanes:
    """One step of Newton's method, good to 0.012%. A true division costs several times as much."""
    guess = bits_float(_INVERTER - float_bits(divisor))
    return fma(guess, divisor, _NEWTON) * (guess * gain)


@device_function
def find_strengths(strengths: Array, squared: Array, gains: Array, curve: Array) -> None:
    """Of a pull and then some pushes. All take each stage together, so none waits for its last."""
    for force in range(squared.shape[0]):
        strengths[force] = _rough_power(squared[force], curve[min(force, PUSH)])
    for force in range(squared.shape[0]):
        strengths[force] = _add_power(squared[force], strengths[force])
    for force in range(squared.shape[0]):
        strengths[force] = _divide(gains[min(force, PUSH)], strengths[force])
