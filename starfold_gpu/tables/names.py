"""Finding the table and the columns that a user asked for among those of a file."""

import difflib
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from starfold_gpu.errors import InputError

LISTED = 30
QUOTED = 100  # characters of a name that is not found


def plain(name: str) -> str:
    return name.strip().casefold()


def no_such_column(wanted: str, names: Sequence[str]) -> InputError:
    wanted = wanted if len(wanted) <= QUOTED else f"{wanted[:QUOTED]}..."
    close = difflib.get_close_matches(plain(wanted), list(map(plain, names)))
    near = [name for name in names if plain(name) in close]
    hint = "The nearest names are" if near else "Its columns are"
    more = ", ..." if not near and len(names) > LISTED else ""
    listed = ", ".join(repr(name[:40]) for name in near or names[:LISTED])
    return InputError(f"there is no column {wanted!r}. {hint} {listed}{more}")


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Letter case is ignored only if need be: `b` and `B` are different things in a catalogue."""
    alike, found = defaultdict(list), dict[int, str]()
    for index, name in enumerate(names):
        alike[plain(name)].append(index)
    for name in wanted:
        matches = [i for i in alike[plain(name)] if names[i].strip() == name] or alike[plain(name)]
        if not matches:
            raise no_such_column(name, names)
        if len(matches) > 1:
            raise InputError(f"{len(matches)} columns match {name!r}: rename all but one")
        if matches[0] in found:
            raise InputError(f"column {name!r} is asked for twice")
        found[matches[0]] = name
    return list(found)


def find_column(wanted: str, names: Sequence[str]) -> int:
    return find_columns([wanted], names)[0]


def as_spelled(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """In the table's own letter case, where that is not in doubt."""
    counts = Counter(map(plain, names))
    only = {plain(name): name.strip() for name in names if counts[plain(name)] == 1}
    return [only.get(plain(name), name) for name in wanted]


def numbered(names: Sequence[str]) -> list[str]:
    """With `_1`, `_2` and so on after each name that is repeated."""
    counts, taken, distinct = Counter(names), set(names), []
    for name in names:
        if counts[name] > 1:
            options = (f"{name}_{number}" for number in itertools.count(1))
            name = next(option for option in options if option not in taken)
            taken.add(name)
        distinct.append(name)
    return distinct


def select_columns(wanted: Sequence[str] | None, names: Sequence[str]) -> dict[str, int]:
    """The names and places of a file's wanted columns, or of all.

    Among all, the first of a repeated name keeps it. Asked for, that name alone is ambiguous.
    """
    distinct = numbered(names)
    if wanted is None:
        first = {name: index for index, name in reversed(list(enumerate(names)))}
        return {n if first[n] == i else distinct[i]: i for i, n in enumerate(names)}
    renamed = [(name, own) for name, own in zip(names, distinct, strict=True) if name != own]
    for asked in wanted:
        choices = [own for name, own in renamed if plain(name) == plain(asked)]
        if choices and asked not in distinct:
            listed = " or ".join(map(repr, choices))
            raise InputError(f"{len(choices)} columns match {asked!r}: ask for {listed}")
    return {distinct[index]: index for index in find_columns(wanted, distinct)}


def pick_table[Found](
    tables: Sequence[tuple[str | None, Found]], choice: str | int | None
) -> Found:
    """`choice` is a name, or a number that counts the file's tables from 1."""
    if not tables:
        raise InputError("it holds no table")
    counts = Counter(name for name, _ in tables)
    names = [
        name if name and counts[name] == 1 else f"{name or 'table'} {number}"
        for number, (name, _) in enumerate(tables, 1)
    ]
    listed = ", ".join(f"{number}: {name!r}" for number, name in enumerate(names, 1))
    if choice is None and len(tables) > 1:
        raise InputError(
            f"it holds several tables ({listed}). Choose with --table (table= in Python)"
        )
    by_name = {name.casefold().lstrip("/"): index for index, name in enumerate(names)}
    by_number = {str(index + 1): index for index in range(len(names))}
    key = "1" if choice is None else str(choice).casefold().lstrip("/")
    if key not in (known := by_name | by_number):
        raise InputError(f"it has no table {choice!r}. Its tables are {listed}")
    return tables[known[key]][1]
