"""A group or a clump as a row of the report's tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from starfold_gpu.plots.style import shortened
from starfold_gpu.report.levels import Level
from starfold_gpu.results import summary
from starfold_gpu.results.catalogue import medians_with_bands
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.clumps.summary import clump_rows
from starfold_gpu.results.explaining.effects import ALPHA, Effects
from starfold_gpu.results.explaining.phrases import MOST_NAMED, phrase
from starfold_gpu.results.result import Result

MOST_NAMES = 3 * MOST_NAMED  # in the words on one finding


class Headings(NamedTuple):
    tests: Sequence[str]
    numbers: Sequence[str]  # the table's own columns follow


class Entry(NamedTuple):
    """`tests` and the words are beside the panels, and `numbers` in a table further down."""

    tests: Sequence[str]
    numbers: Sequence[str]
    phrase: str
    carried: str


CLUMP_HEADINGS = Headings(("Rows", "p", "Contrast"), ("Rows", "Expected field", "Score"))


def group_headings(run: Result) -> Headings:
    return Headings(("Rows", *["p"] * bool(run.hierarchy), "Recurs"), ("Rows", "Recurrence"))


def is_divided(run: Result) -> bool:
    """A consensus leaves one group where one fit would leave none."""
    return run.n_groups > bool(run.hierarchy)


def _rounded(values: np.ndarray, digits: int) -> list[str]:
    """With no exponent below a million."""
    return [f"{float(f'{value:.{digits}g}'):g}" for value in values]


def _in_carried_columns(effects: Effects, finding: int) -> str:
    """Those that set it apart by more than chance, each with its effect size."""
    significant = [i for i in effects.ranking(finding) if effects.p_value[finding, i] <= ALPHA]
    sentences = []
    for opening, follows in ("Independent evidence", False), ("May follow fitted columns", True):
        traits = [
            f"{effects.direction[finding, i].replace('near', 'tight')} "
            f"{shortened(effects.columns[i].name)} ({effects.effect_size[finding, i]:.2f})"
            for i in significant
            if bool(effects.follows[finding, i]) == follows
        ]
        sentences += [f"{opening}: {', '.join(traits[:MOST_NAMED])}."] * bool(traits)
    return " ".join(sentences)


def _words(effects: Effects, finding: int) -> tuple[str, str]:
    if not np.isfinite(effects.effect_size[finding]).any():  # no other rows, or no table
        return "", ""
    return phrase(effects, finding, shortened), _in_carried_columns(effects, finding)


def _medians(run: Result, rows: np.ndarray, columns: list[int]) -> np.ndarray:
    assert run.table is not None
    medians = np.zeros((1, run.table.shape[1]))
    medians[0, columns] = [np.median(run.table[rows, index]) for index in columns]
    return (run.reading.in_own_turn(medians) if run.reading else medians)[0, columns]


def group_entries(level: Level, members: dict[int, np.ndarray], columns: list[int]) -> list[Entry]:
    """At the result's own level, the medians are those of its groups table."""
    result, entries = level.result, []
    p_values, of_refits = result.p_values, medians_with_bands(result)[:, columns, 0]
    for group, rows in members.items():
        size, recurrence = f"{len(rows):,}", result.worlds.group_recurrence[group]
        p_value = ("({:.2g})" if level.findings.doubtful[group] else "{:.2g}").format(
            p_values[group]
        )
        recurs = "" if np.isnan(recurrence) else f"{recurrence:.2f}"
        medians = of_refits[group] if level.is_own else _medians(result, rows, columns)
        tests = size, *[p_value] * bool(result.hierarchy), recurs
        numbers = size, summary.recurrence(result, group), *_rounded(medians, 4)
        words = _words(level.effects, group) if is_divided(result) else ("", "")
        entries.append(Entry(tests, numbers, *words))
    return entries


def clump_entries(found: ClumpResult, count: int, columns: list[int]) -> list[Entry]:
    _, *rows = clump_rows(found, count)
    return [
        Entry(
            (size, p_value, contrast),
            (size, expected, score, *_rounded(found.centre[clump, columns], 5)),
            *_words(found.effects, clump),
        )
        for clump, (_, size, expected, contrast, score, p_value) in enumerate(rows)
    ]
