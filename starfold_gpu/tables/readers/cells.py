"""What the cells of a text table hold: numbers, gaps or text."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

GAPS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "--", "---", "\\n")

# Fortran's exponent is a D. Without a point or a sign, as in 12d4, that is more likely a name.
_NUMBER = r"^[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+|d[-+]\d+)?|\d*\.\d*d\d+|inf|infinity)$"
_INTEGER = r"^[-+]?\d+$"
_PLAIN_INTEGER = r"^(0|-?[1-9]\d*)$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_match_number = re.compile(_NUMBER).match


def is_number(cell: str) -> bool:
    return bool(_match_number(cell.lower().replace("\N{MINUS SIGN}", "-")))


def is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and cell.lower() not in GAPS and not is_number(cell)


def _all_match(column: Any, pattern: str) -> bool:
    """Most columns that fail do so at once."""
    parts = column[:100], column
    return all(pc.all(pc.match_substring_regex(p, pattern), min_count=0).as_py() for p in parts)


def _holds(column: Any, mark: str) -> bool:
    """A search of all its bytes at once, which is much quicker than one in each cell."""
    joined = (
        pc.binary_join(pa.ListArray.from_arrays([0, len(c)], c.fill_null("")), "")
        for c in column.chunks
    )
    return any(mark in text[0].as_py() for text in joined)


def _replaced(column: Any, old: str, new: str) -> Any:
    return pc.replace_substring(column, old, new) if _holds(column, old) else column


def _commas_mark_decimals(columns: Collection[Any]) -> bool:
    """Only if no number has a point, and some comma cannot mark thousands."""
    if any(_holds(column, ".") for column in columns):
        return False
    with_comma = (column.filter(pc.match_substring(column, ",")) for column in columns)
    return not all(_all_match(values, _THOUSANDS) for values in with_comma)


def _as_integers(text: Any) -> Any | None:
    for kind in (pa.int64(), pa.uint64()) if _all_match(text, _INTEGER) else ():
        try:
            return pc.ascii_ltrim(text, "+").cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _without(column: Any, lower: Any, gaps: Sequence[str]) -> Any:
    missing = pc.is_in(lower, pa.array(gaps))
    return pc.if_else(missing, None, column) if pc.any(missing).as_py() else column


def _as_numerals(text: Any, exact: bool) -> Any | None:
    """Its cells in lower case, if each is a number or a gap. Among numbers, so is one dash."""
    lower = _replaced(pc.ascii_lower(text), "\N{MINUS SIGN}", "-")
    numerals = _without(lower, lower, (*GAPS, "-"))
    only_signs = numerals.null_count == len(text) and pc.any(pc.equal(lower, "-")).as_py()
    pattern = _PLAIN_INTEGER if exact else _NUMBER
    return numerals if _all_match(numerals, pattern) and not only_signs else None


def holds_only_digits(column: Any) -> bool:
    return _all_match(column, r"^\s*\d*\s*$")


def typed_columns(columns: dict[str, Any], exact: Collection[str]) -> dict[str, Any]:
    """Numbers where a whole column holds them. In an `exact` column, only plain integers."""
    texts = {name: pc.utf8_trim_whitespace(column) for name, column in columns.items()}
    spelt = {name: _as_numerals(text, name in exact) for name, text in texts.items()}
    decimal_commas = _commas_mark_decimals([own for own in spelt.values() if own is not None])
    typed = {}
    for name, numerals in spelt.items():
        if numerals is not None and (integers := _as_integers(numerals)) is not None:
            typed[name] = integers
        elif numerals is None or name in exact or (not decimal_commas and _holds(numerals, ",")):
            gaps = ("",) if name in exact else GAPS  # "NA" may be a class, or somebody's name
            typed[name] = _without(texts[name], pc.ascii_lower(texts[name]), gaps)
        else:
            typed[name] = _replaced(_replaced(numerals, ",", "."), "d", "e").cast("float64")
    return typed
