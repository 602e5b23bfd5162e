"""What is asked of a file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from starfold_gpu.checks import integer
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.tables.columns import parse_expressions
from starfold_gpu.tables.expressions import names_in
from starfold_gpu.tables.names import as_spelled, numbered, select_columns


@dataclass(frozen=True)
class Request:
    """The options of `read_table`, which describes them, and three of the command's."""

    columns: Sequence[str] | None = None
    table: str | int | None = None
    exact: Sequence[str] = ()
    separator: str | None = None
    header: int | Literal["auto"] | None = "auto"
    if_present: Sequence[str] = ()  # further columns, which the file need not have
    expressions: Sequence[str] = ()  # those of the columns that may be expressions
    carried: Sequence[str] = ()  # and those that may be codes, if nothing else needs them

    def __post_init__(self) -> None:
        for role, names in (("columns", self.columns), ("exact", self.exact)):
            if names is None:
                continue
            if isinstance(names, str) or not all(isinstance(name, str) for name in names):
                raise InputTypeError(f"{role} must be a list of names, not {names!r}")
        if self.columns is not None and not len(self.columns):
            raise InputError("columns is empty: name some, or leave it out to read them all")
        if self.header not in ("auto", None):
            integer("header, the number of a line,", self.header, 1)
        mark = self.separator
        one_mark = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
        if mark is not None and (not one_mark or mark.isalnum() or mark in '"#\r\n\0'):
            raise InputError(f"separator must be one mark, such as ';' or ' ', not {mark!r}")

    @property
    def sets_layout(self) -> bool:
        return self.separator is not None or self.header != "auto"

    def _wanted(self, names: Sequence[str]) -> list[str]:
        """Once for each use, with the columns of an expression in its place."""
        present = [name for name in self.if_present if name in map(str.strip, names)]
        wanted = [*(self.columns or ()), *present]
        if not self.expressions:
            return wanted
        known = list(dict.fromkeys([*names, *numbered(names)]))
        parts = {k: names_in(v) for k, v in parse_expressions(self.expressions, known).items()}
        return as_spelled([name for own in wanted for name in parts.get(own, [own])], known)

    def select(self, names: Sequence[str]) -> dict[str, int]:
        wanted = None if self.columns is None else list(dict.fromkeys(self._wanted(names)))
        return select_columns(wanted, names)

    def only_carried(self, names: Sequence[str]) -> dict[str, int]:
        uses = Counter(self._wanted(names))
        return select_columns([n for n in as_spelled(self.carried, names) if uses[n] == 1], names)

    def select_from(self, table: Any) -> Any:
        return table if self.columns is None else table[list(self.select(table.colnames))]
