"""Functions that kernels share, built only from operations that round alike on every device."""

import numpy as np

from starfold_gpu.engines.language import (
    IN_WARP,
    LANES,
    Array,
    Lanes,
    bits_float,
    device_function,
    f32,
    f64,
    float_bits,
    fma,
    i32,
    i64,
    in_lane,
    load,
    local,
    sqrt,
    u64,
    unrolled,
    where,
)

INFINITY = np.float32(np.inf)
FAR = np.finfo(np.float32).max  # beyond every real distance, yet below INFINITY
NO_KEY = int(FAR.view(np.int32)) << 32 | 0x7FFFFFFF  # above every real key


@device_function
def make_key(value: Lanes, row: Lanes) -> Lanes:
    """An int64 that sorts by a float32 >= 0 and breaks ties by row."""
    return (i64(float_bits(value)) << 32) | i64(row)


@device_function
def key_value(key: Lanes) -> Lanes:
    return bits_float(key >> 32)


@device_function
def key_row(key: Lanes) -> Lanes:
    return key & 0xFFFFFFFF


@device_function
def rank_bits(value: float) -> int:
    """An integer in [0, 2^32) that sorts like a float32 of either sign."""
    bits = i64(float_bits(value))
    return where(bits < 0, -1 - bits, bits + 0x80000000)


@device_function
def gather(values: Array, indices: Lanes) -> Lanes:
    if IN_WARP:
        return values[indices]
    found = local(LANES, values[0])
    for lane in range(LANES):
        found[lane] = values[in_lane(indices, lane)]
    return load(found, 0)


@device_function
def first_at_least(ascending: Array, value: int) -> int:
    low, high = 0, ascending.shape[0]
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@device_function
def _scramble(bits: int) -> int:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014)."""
    mixed = u64(bits) + u64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> u64(27))) * u64(0x94D049BB133111EB)
    return mixed ^ (mixed >> u64(31))


@device_function
def uniform(seed: int, stream: int, index: int) -> float:
    """A float64 in [0, 1) that depends on its three arguments alone."""
    bits = _scramble(_scramble(_scramble(u64(seed)) ^ u64(stream)) ^ u64(index))
    return f64(bits >> u64(11)) * 2.0**-53


@device_function
def log(x: Lanes) -> Lanes:
    """The natural logarithm of a float64 within float32's range, to 1e-13."""
    exponent = (i64(float_bits(f32(x * 1.4142135623730951))) >> 23) - 127
    mantissa = x / f64(bits_float((exponent + 127) << 23))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = 2.0 / 15.0 * ratio * ratio + 2.0 / 13.0
    for term in range(2, 8):  # of 2 atanh(ratio)
        series = series * ratio * ratio + 2.0 / f64(15 - 2 * term)
    return f64(exponent) * 0.6931471805599453 + ratio * series


@device_function
def exp(x: Lanes) -> Lanes:
    """Of a float64, to 1e-12. It is 0 below -600, and stops rising at 600."""
    small = max(min(x, 600.0), -600.0) / 1024.0
    power = fma(small, 1.0 / 14.0, 1.0)
    for term in unrolled(13):
        power = fma(small * (1.0 / f64(13 - term)), power, 1.0)
    for _ in range(10):
        power = power * power
    return where(x < -600.0, 0.0, power)


@device_function
def normal(seed: int, stream: int, index: int) -> float:
    """A standard normal float64, by Marsaglia's polar method."""
    x, radius, attempt = 0.0, 0.0, 0
    while radius >= 1.0 or radius < 1e-30:
        x = 2.0 * uniform(seed + (attempt << 32), stream, 2 * index) - 1.0
        y = 2.0 * uniform(seed + (attempt << 32), stream, 2 * index + 1) - 1.0
        radius = x * x + y * y
        attempt += 1
    return x * sqrt(-2.0 * log(radius) / radius)


@device_function
def decay(x: Lanes) -> Lanes:
    """exp(-x) for a float32 >= 0, to 3e-7 of the larger of it and 1e-3."""
    halvings = min(x, f32(80)) * f32(1.442695041)
    whole = i32(halvings + f32(0.5))
    rest = (f32(whole) - halvings) * f32(0.6931471806)
    series = fma(fma(rest, f32(1 / 720), f32(1 / 120)), rest, f32(1 / 24))
    series = fma(
        fma(fma(fma(series, rest, f32(1 / 6)), rest, f32(0.5)), rest, f32(1)), rest, f32(1)
    )
    return series * bits_float((127 - whole) << 23)
