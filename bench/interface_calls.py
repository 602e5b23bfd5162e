"""The calls that `bench.interfaces` times, and the tables and results that they work on."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

import starfold_gpu as starfold
from bench.measure import SMALL
from bench.synthetic import survey, with_many_groups
from starfold_gpu.tables.kept import keep_rows
from starfold_gpu.tables.writing import write_table

BUDGET = replace(SMALL, alpha=0.5, n_null_max=1)
OWN_SETTING = starfold.Params(min_cluster_size=15)
FEW_COLUMNS = 12  # of a wide table: for its files, its clumps and its errors
FORMATS = {"FITS": "fits", "Parquet": "parquet", "CSV": "csv"}


class Shape(NamedTuple):
    rows: int
    columns: int
    groups: int

    def __str__(self) -> str:
        return f"{self.rows:,} x {self.columns:,} in {self.groups:,}"


class Call(NamedTuple):
    most_rows: int
    run: Callable[[], Any]


def awkward(shape: Shape) -> np.ndarray:
    """Heavy tails, and one row in fifty a repeat."""
    x = survey(*shape, seed=11, tails=3).x
    x[::50] = x[1::50]
    return x


def catalogue(x: np.ndarray) -> Table:
    """Columns x0, x1, ..., and as a survey has beside them: an error, text, and one with gaps."""
    generator = np.random.default_rng(3)
    table = Table(x, names=[f"x{i}" for i in range(x.shape[1])])
    table["error"] = generator.uniform(0.01, 0.1, len(x))
    table["field"] = generator.choice(["north", "south", "bulge"], len(x))
    table["age"] = np.where(generator.random(len(x)) < 0.2, np.nan, generator.random(len(x)))
    return table


def paired_hierarchy(sizes: np.ndarray) -> starfold.Hierarchy:
    """Each part is a significant group, and nodes join two by two in their order."""
    joins = np.arange(2 * len(sizes) - 2).reshape(-1, 2)
    by_join, by_node = np.ones(len(joins)), np.ones(2 * len(sizes) - 1)
    borders, groups = (9 * by_join, 9 * by_join, 0 * by_join), (9 * by_node, 0.05 * by_node)
    return starfold.Hierarchy(sizes, joins, *borders, *groups, (1.0,) * 19, 0.05, len(sizes))


class Subject:
    """A table of one shape. What follows a run gets a made-up result, which any size can have."""

    def __init__(self, shape: Shape, folder: Path) -> None:
        self.x, self.folder = awkward(shape), folder
        self.catalogue = catalogue(self.x)
        self.names = self.catalogue.colnames[: shape.columns]
        self.carry = ["field", "age", "abs(x1)"]
        small = starfold.recover(self.x[:100], config=BUDGET)
        made_up = with_many_groups(small, shape.groups, shape.rows)
        self._result = replace(
            made_up,
            parts=made_up.labels,
            hierarchy=paired_hierarchy(made_up.group_sizes),
            carried_columns=self._read(columns=self.names, carry=self.carry).carried,
        )
        self.new_rows = made_up.table[::-1] + 0.01
        narrow = Table(self.catalogue[self.names[:FEW_COLUMNS]], meta=small.groups().meta)
        for suffix in FORMATS.values():
            write_table(narrow, folder / f"t.{suffix}")

    def _read(self, **options: Any) -> Any:
        return keep_rows(self.catalogue, **options)

    @property
    def result(self) -> starfold.Result:
        """A new one each time, so that no call profits by what another has cached."""
        return replace(self._result)

    @cached_property
    def small_run(self) -> starfold.Result:
        return starfold.recover(self.x, config=BUDGET)

    def runs(self) -> dict[str, Call]:
        """The calls that make fits or search for clumps."""
        x, weights = self.x, np.linspace(1, 3, self.x.shape[1])
        test_rows = x[: max(100, len(x) // 5)] + 0.01
        return {
            "fit": Call(10**5, lambda: starfold.fit(x, OWN_SETTING)),
            "fit(weights=)": Call(10**5, lambda: starfold.fit(x, OWN_SETTING, weights=weights)),
            "find_clumps": Call(30_000, lambda: starfold.find_clumps(x[:, :FEW_COLUMNS])),
            "recover": Call(10**4, lambda: starfold.recover(x)),
            "recover(params=)": Call(10**4, lambda: starfold.recover(x, params=OWN_SETTING)),
            "recover, four trials": Call(30_000, lambda: self.small_run),
            "search": Call(10**4, lambda: starfold.search(x, config=BUDGET)),
            "Starfold.fit": Call(10**4, lambda: starfold.Starfold(BUDGET).fit(x)),
            "null_test": Call(10**4, lambda: starfold.null_test(None, self.small_run)),
            "evaluate": Call(30_000, lambda: starfold.evaluate(self.small_run, test_rows)),
        }

    def others(self) -> dict[str, Callable[[], Any]]:
        """The calls that are timed at every size."""
        folder, names = self.folder, self.names
        computed = ["x0 - x1", "log10(1 + abs(x1))", *names[2:]]
        measured = {
            "columns": computed[:FEW_COLUMNS],
            "errors": dict.fromkeys(names[:FEW_COLUMNS], "error"),
        }
        return {
            **{
                f"read {kind}": lambda to=to: starfold.read_table(folder / f"t.{to}", names[:5])
                for kind, to in FORMATS.items()
            },
            "take columns": lambda: self._read(columns=names),
            "take carried columns": lambda: self._read(columns=names, carry=self.carry),
            "take expressions": lambda: self._read(columns=computed),
            "take expressions, errors": lambda: self._read(**measured),
            "generate_null": lambda: starfold.generate_null(self.x, "gaussian_copula", 0),
            "predict": lambda: starfold.predict(self.result, self.new_rows),
            "at_level": lambda: self.result.at_level(self._result.n_groups // 2),
            "explain": lambda: self.result.explain(0),
            "summary": lambda: starfold.summary(self.result),
            "groups": lambda: self.result.groups(),
            "members.fits": lambda: write_table(self.result.members(), folder / "members.fits"),
            "save": lambda: starfold.save(self.result, folder / "run"),
            "load": lambda: starfold.load(folder / "run"),
            "write_report": lambda: starfold.write_report(self.result, folder / "report.html"),
            "plots.group": self._draw_group,
        }

    def _draw_group(self) -> None:
        figure = Figure((9, 6), layout="constrained")
        starfold.plots.group(self.result, 0, figure=figure).savefig(io.BytesIO(), format="png")

    def calls(self) -> dict[str, Callable[[], Any]]:
        runs = {name: run for name, (most, run) in self.runs().items() if len(self.x) <= most}
        return runs | self.others()
