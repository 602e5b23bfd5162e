"""Finding the columns that a user asked for among those of a file."""

import difflib
from collections.abc import Sequence

from starfold_gpu.errors import InputError

LISTED = 30


def plain(name: str) -> str:
    return name.strip().casefold()


def find_column(wanted: str, names: Sequence[str]) -> int:
    """Letter case is ignored only if need be: `b` and `B` are different things in a catalogue."""
    exact = [index for index, name in enumerate(names) if name.strip() == wanted]
    matches = exact or [index for index, name in enumerate(names) if plain(name) == plain(wanted)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns match {wanted!r}: rename all but one")
    if not matches:
        close = difflib.get_close_matches(plain(wanted), list(map(plain, names)))
        near = [name for name in names if plain(name) in close]
        hint = "The nearest names are" if near else "Its columns are"
        more = ", ..." if not near and len(names) > LISTED else ""
        listed = ", ".join(repr(name[:40]) for name in near or names[:LISTED])
        raise InputError(f"there is no column {wanted!r}. {hint} {listed}{more}")
    return matches[0]


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    indices = [find_column(name, names) for name in wanted]
    for position, index in enumerate(indices):
        if index in indices[:position]:
            raise InputError(f"column {wanted[position]!r} is asked for twice")
    return indices
