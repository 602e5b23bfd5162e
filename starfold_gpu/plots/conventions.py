"""What a column's name and unit say of how astronomers draw it."""

import re

_BAND = r"[ubvgrizyjhk]|ks|bp|rp|rvs|[fn]uv|w[1-4]|f\d{3}[wmn]"
_MAGNITUDE = r"[a-z0-9.]*mag(?:nitude)?s?"
# Errors, differences, amplitudes and extinctions are in magnitudes too, and run upwards.
_DERIVED = (
    r"e|err|error|sig|sigma|std|unc|ivar|[ed]mag|d|delta|diff|amp|a|ext|extinction|colou?r|"
    r"flag|type"
)
_OF_A_POSITION = r"(?:[_ ]?(?:icrs|j?2000|j?2016|b?1950|deg|rad))*"


def _count(pattern: str, words: list[str]) -> int:
    return sum(bool(re.fullmatch(pattern, word)) for word in words)


def is_magnitude(name: str, unit: str) -> bool:
    """A brightness in one band, such as `Gmag` or `M_G`. A colour index names two."""
    words = re.findall(r"[a-z0-9.]+", name.lower())
    bands = _count(rf"(?:{_BAND})(?:mag)?", words)
    marks = _count(_MAGNITUDE, words)
    if bands > 1 or marks > 1 or _count(_DERIVED, words):
        return False
    # Without the unit, `z` may be a redshift and `M_H` a metallicity.
    absolute = re.fullmatch(r"M_?(?:[BGV]|Ks?)", name) and name != "MG"
    return bool(marks or absolute or (unit == "mag" and (bands or name == "MG")))


def _is_position(name: str, unit: str, stems: str, letter: str) -> bool:
    name = name.strip().lower()
    named = re.fullmatch(rf"_?(?:{stems}){_OF_A_POSITION}", name)
    return bool(named) or (name == letter and unit == "deg")


def is_longitude(name: str, unit: str) -> bool:
    """Right ascension or a longitude on the sky, which grow to the left."""
    return _is_position(name, unit, "ra|right[_ ]?ascension|glon|gal_?l|alpha(?=_j2000)", "l")


def is_latitude(name: str, unit: str) -> bool:
    return _is_position(name, unit, "dec?|declination|glat|gal_?b|delta(?=_j2000)", "b")
