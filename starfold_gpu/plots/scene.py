"""What is drawn of a result: its rows, panels and colours. Figures and the report share it."""

import itertools
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.plots.axes import Axis, Column, make_axis, map_axis
from starfold_gpu.plots.colours import choose_colours, closeness
from starfold_gpu.plots.findings import Findings
from starfold_gpu.plots.pairs import Pair, telling_columns, telling_pairs
from starfold_gpu.plots.panel import Panel
from starfold_gpu.plots.sampling import MOST_POINTS, sample_rows
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.result import Result
from starfold_gpu.tables.names import find_column
from starfold_gpu.tables.periodic import into_turn

GROUP, CLUMP = "group", "clump"
CHOSEN_PANELS = 6  # the map and pairs of columns, beside the user's own
MOST_DOTS = 480_000  # in all panels, which bounds a report's size


class Scene:
    """`labels` holds those of the groups and of the clumps, as far as the result has them."""

    def __init__(self, result: Result | ClumpResult) -> None:
        self.result = result
        self.run = run = result if isinstance(result, Result) else None
        self.clumps = result.clumps if isinstance(result, Result) else result
        kinds = {GROUP: self.run, CLUMP: self.clumps}
        self.labels = {kind: own.labels for kind, own in kinds.items() if own is not None}
        parts = [run.parts] if run and run.parts is not None else []
        most = min(MOST_POINTS, MOST_DOTS // (CHOSEN_PANELS + len(result.panels)))
        self.rows = sample_rows(len(result.labels), [*parts, *self.labels.values()], most)
        fitted = result.column_names
        self._carried = [own for own in result.carried_columns if own.name not in fitted]
        self._names = (*fitted, *(own.name for own in self._carried))
        self._axes: dict[int, Axis] = {}
        self._pairs: dict[str, list[Pair]] = {}

    @property
    def thinning(self) -> str:
        """In words, the rows that are not drawn."""
        drawn, count = len(self.rows), len(self.result.labels)
        return f"{drawn:,} of {count:,} rows are drawn" if drawn < count else ""

    def _column(self, index: int) -> Column:
        result, name = self.result, self._names[index]
        if (beyond := index - len(result.column_names)) >= 0:
            if (own := self._carried[beyond]).is_text:
                raise InputError(f"column {name!r} holds text, so it cannot be plotted")
            values = own.masked[result.kept_rows].astype(float).filled(np.nan)
            return Column(name, own.unit, values, own.period or None)
        if result.table is None:
            raise InputError("this run does not store its table")
        values, period = result.table[:, index], None
        if (reading := result.reading) and (period := reading.periods[index]):
            values = into_turn(values, period, reading.origins[index])
        return Column(name, result.unit_names[index], values, period)

    def _axis(self, index: int) -> Axis:
        if index not in self._axes:
            column = self._column(index)
            self._axes[index] = make_axis(column, self.rows, self.labels.values(), seed=index)
        return self._axes[index]

    def _index(self, key: str | int) -> int:
        if isinstance(key, str):
            return find_column(key, self._names)
        return range(len(self.result.column_names))[key]

    def _panel(self, x: int, y: int) -> Panel:
        return Panel(self._axis(x).directed(vertical=False), self._axis(y).directed(vertical=True))

    def telling_columns(self, kind: str) -> list[int]:
        if self.result.table is None:
            return list(range(len(self.result.column_names)))
        return telling_columns(self.result.table, self.labels[kind])

    def telling_pairs(self, kind: str) -> list[Pair]:
        if kind not in self._pairs:
            columns = self.telling_columns(kind)
            self._pairs[kind] = telling_pairs(columns, self._axis, self.labels[kind])
        return self._pairs[kind]

    def panel(self, kind: str, x: str | int | None, y: str | int | None) -> Panel:
        """In the columns that are asked for, or else in the best for that kind of finding."""
        given = [None if key is None else self._index(key) for key in (x, y)]
        best = itertools.chain(*self.telling_pairs(kind)) if None in given else ()
        others = (index for index in best if index not in given)
        return self._panel(*(next(others) if index is None else index for index in given))

    @cached_property
    def map(self) -> Panel | None:
        if self.run is None or self.run.map is None:
            return None
        x, y = self.run.map.T.astype(float)
        return Panel(map_axis("map_x", x), map_axis("map_y", y), is_map=True)

    def _chosen_pairs(self) -> Iterable[Pair]:
        """Groups and clumps take turns, if both were found."""
        if self.result.table is None:
            return ()
        fewest = {GROUP: 2, CLUMP: 1}
        kinds = [kind for kind, own in self.labels.items() if own.max() + 1 >= fewest[kind]]
        rankings = map(self.telling_pairs, kinds or list(self.labels)[:1])
        return dict.fromkeys(itertools.chain(*zip(*rankings, strict=False)))

    @cached_property
    def panels(self) -> list[Panel]:
        """The map, the user's own, and the pairs of columns that separate the findings best."""
        maps = [self.map] if self.map else []
        own = [(self._index(x), self._index(y)) for x, y in self.result.panels]
        chosen = [pair for pair in self._chosen_pairs() if {pair, pair[::-1]}.isdisjoint(own)]
        return maps + [self._panel(*pair) for pair in own + chosen[: CHOSEN_PANELS - len(maps)]]

    def findings(self, kind: str, also_in: Panel | None = None) -> Findings:
        """A further panel changes only the colours that would clash in it."""
        labels, run = self.labels[kind], self.run
        close = closeness(self.panels, self.rows, labels)
        colours = choose_colours(close)
        if also_in:
            colours = choose_colours(close + closeness([also_in], self.rows, labels), colours)
        tested = kind == GROUP and run and run.hierarchy
        doubtful = ~run.significant if run and tested else np.zeros(len(colours), bool)
        return Findings(kind, labels, self.rows, colours, doubtful)
