"""How a table's values are to be understood. It is saved, so that new rows are read alike."""

import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import starfold_gpu.checks as checks
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.tables import periodic as angles
from starfold_gpu.tables.names import find_column
from starfold_gpu.tables.numeric import name_column
from starfold_gpu.tables.placeholders import blank, find_placeholder

Names = Sequence[str] | None


@dataclass(frozen=True)
class SourceColumn:
    """A column of the table that an expression uses."""

    name: str
    unit: str
    missing: tuple[float, ...]


@dataclass(frozen=True)
class ColumnEncoding:
    """One item per column. A period is None if nothing was said, and 0 for "not periodic"."""

    missing: tuple[tuple[float, ...], ...]
    periods: tuple[float | None, ...]
    cuts: tuple[float, ...]  # where the fitted turn starts
    origins: tuple[float, ...]  # and where the table's own does
    sources: tuple[tuple[SourceColumn, ...], ...] | None = None  # if any column is an expression

    def of(self, places: Sequence[int]) -> "ColumnEncoding":
        fields: Any = (self.missing, self.periods, self.cuts, self.origins)
        missing, periods, cuts, origins = (tuple(own[i] for i in places) for own in fields)
        return ColumnEncoding(missing, periods, cuts, origins)

    def blank(self, matrix: np.ndarray) -> None:
        for column, values in zip(matrix.T, self.missing, strict=True):
            blank(column, values)

    def cut_for(self, matrix: np.ndarray) -> "ColumnEncoding":
        columns = list(zip(matrix.T, self.periods, strict=True))
        return replace(
            self,
            cuts=tuple(angles.find_cut(c, p) if p else 0.0 for c, p in columns),
            origins=tuple(angles.find_origin(c, p) if p else 0.0 for c, p in columns),
        )

    def unwrap(self, matrix: np.ndarray) -> None:
        for column, period, cut in zip(matrix.T, self.periods, self.cuts, strict=True):
            if period:
                column[:] = angles.into_turn(column, period, cut)

    def in_own_turn(self, values: np.ndarray) -> np.ndarray:
        """A copy with angles back in the table's own turn. The second axis is the column."""
        turned = values.copy()
        for index, (period, origin) in enumerate(zip(self.periods, self.origins, strict=True)):
            if period:
                turned[:, index] = angles.into_turn(values[:, index], period, origin)
        return turned


def position(key: Any, names: Names, count: int, option: str) -> int:
    if isinstance(key, str) and names is not None:
        return find_column(key, names)
    return checks.integer(f"a column of {option}", key, 0, count - 1)


def _codes(given: Any) -> tuple[float, ...]:
    values = [given] if isinstance(given, numbers.Real | str) else given
    return tuple(checks.real("missing", value, -np.inf) for value in values)


def declare(
    missing: Any, periodic: Any, names: Names, count: int, computed: Collection[int] = ()
) -> ColumnEncoding:
    """`missing` is some values, or a mapping from columns to them; `periodic` maps to periods.

    Values for all columns spare the `computed` ones: `g-r` may be 0 where 0 is a placeholder.
    """
    common = () if missing is None or isinstance(missing, Mapping) else _codes(missing)
    codes = [() if index in computed else common for index in range(count)]
    for key, values in missing.items() if isinstance(missing, Mapping) else ():
        codes[position(key, names, count, "missing")] += _codes(values)
    if not isinstance(periodic, Mapping | None):
        raise InputTypeError(
            f'periodic must map columns to periods, as in {{"ra": 360}}, not {periodic!r}'
        )
    periods: list[float | None] = [None] * count
    for key, period in (periodic or {}).items():
        periods[position(key, names, count, "periodic")] = checks.real("a period", period, 0)
    return ColumnEncoding(tuple(codes), tuple(periods), (0.0,) * count, (0.0,) * count)


def refuse_placeholders(matrix: np.ndarray, names: Names) -> None:
    for index in range(matrix.shape[1]):
        if found := find_placeholder(matrix, index):
            value, count = f"{found[0]:.7g}", found[1]
            raise InputError(
                f"{name_column(names, index)} has {count:,} row{'s' * (count > 1)} at {value}, far "
                f"from its other values, which looks like a placeholder. Drop them with "
                f"--missing={value} (missing={value} in Python), or keep them with "
                "--keep-placeholders (keep_placeholders=True)."
            )


def refuse_undeclared_angles(matrix: np.ndarray, reading: ColumnEncoding, names: Names) -> None:
    for index, declared in enumerate(reading.periods):
        if declared is None and (period := angles.plainly_wraps(matrix[:, index])):
            key = index if names is None else names[index]
            raise InputError(
                f"{name_column(names, index)} has rows at both ends of a circle of {period:.7g}, "
                f"so a group there would be cut in two. Declare it with --periodic "
                f"{key}={period:.7g} (periodic={{{key!r}: {period:.7g}}} in Python), or give 0 if "
                "it is no angle."
            )
