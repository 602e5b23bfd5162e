"""The levels that a report offers, each with as much of a result as its tables and panels need."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.method.consensus.hierarchy import Hierarchy
from starfold_gpu.method.ensemble.evidence import BAND
from starfold_gpu.method.ensemble.support import count_overlaps
from starfold_gpu.method.scoring.agreement import ABSENT
from starfold_gpu.plots.colours import ANY_COLOUR, choose_colours, closeness
from starfold_gpu.plots.findings import Findings
from starfold_gpu.plots.sampling import sample_rows
from starfold_gpu.plots.scene import GROUP, Scene
from starfold_gpu.results.explaining.effects import Effects, measure_effects
from starfold_gpu.results.result import Result
from starfold_gpu.results.source import Source

MOST_LEVELS = 100
# Summed over the levels, these bound a report's time and its size.
MOST_ROWS, MOST_VALUES, MOST_PARTS = 12_000_000, 15_000_000, 40_000
EXPLAINING_ROWS = 30_000  # at a level other than the result's own
COLUMN_COST, CARRIED_COST = 2_000, 100_000  # in values; what a column costs whatever its rows


class Level(NamedTuple):
    """Only the labels, sizes, tests and recurrence of `result` are of this level."""

    result: Result
    is_own: bool
    effects: Effects
    findings: Findings
    owners: np.ndarray  # each part's group
    nodes: np.ndarray  # each group's place in the hierarchy, which is the same at any level


def offered_levels(run: Result, hierarchy: Hierarchy) -> list[int]:
    """All of them, or else a geometric series through the result's own."""
    finest = hierarchy.n_parts
    rows, carried = len(run.labels), len(run.carried_columns)
    values = (min(rows, EXPLAINING_ROWS) + COLUMN_COST) * (len(run.column_names) + carried)
    affordable = MOST_ROWS // rows, MOST_VALUES // (values + CARRIED_COST * carried)
    count = max(min(MOST_LEVELS, *affordable, MOST_PARTS // finest), 1)
    spaced = np.arange(finest) + 1 if finest <= count else np.geomspace(1, finest, count).round()
    return sorted({run.n_groups, *spaced.astype(int).tolist()})


def _overlaps(run: Result, parts: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    """For each refit, its drawn rows by part and cluster (noise first), and its clusters' sizes."""
    from scipy.sparse import csr_array

    rows, found = run.units.rows, []
    for labels in run.worlds.world_labels:
        drawn = rows[labels[rows] != ABSENT]
        clusters, own_parts, counts = count_overlaps(labels[drawn], parts[drawn])
        shape = parts.max() + 2, clusters.max() + 2
        cells = csr_array((counts, (own_parts + 1, clusters + 1)), shape)
        found.append((cells[1:], cells.sum(axis=0)))
    return found


def _best_jaccards(joining: Any, overlaps: list[tuple[Any, np.ndarray]]) -> np.ndarray:
    """By refit and group; NaN if the refit drew none of its rows."""
    best = []
    for cells, cluster_sizes in overlaps:
        shared = (joining @ cells).tocoo()
        sizes, (groups, clusters) = shared.sum(axis=1), shared.coords
        jaccard = shared.data / (sizes[groups] + cluster_sizes[clusters] - shared.data)
        best.append(own := np.where(sizes > 0, 0.0, np.nan))
        np.maximum.at(own, groups, jaccard * (clusters > 0))
    return np.array(best)


def _with_groups(run: Result, labels: np.ndarray, jaccards: np.ndarray) -> Result:
    """`Result.at_level` gives the same values, but takes seconds for all else that it weighs."""
    drawn = ~np.isnan(jaccards).all(axis=0)
    mean, band = np.full(len(drawn), np.nan), np.full((len(drawn), 2), np.nan)
    mean[drawn] = np.nanmean(jaccards[:, drawn], axis=0)
    band[drawn] = np.nanpercentile(jaccards[:, drawn], BAND, axis=0).T
    worlds = replace(
        run.worlds, count_reference=len(drawn), group_recurrence=mean, group_recurrence_band=band
    )
    return replace(run, labels=labels, worlds=worlds)


def _explaining_sample(run: Result, parts: np.ndarray) -> tuple[Source, np.ndarray]:
    """Some independent rows as a table of their own, and those rows."""
    assert run.table is not None
    units = run.units.rows
    rows = np.sort(units[sample_rows(len(units), [parts[units]], EXPLAINING_ROWS)])
    whole = Source(**{field.name: getattr(run, field.name) for field in fields(Source)})
    part = replace(
        whole, table=run.table[rows], kept_rows=run.kept_rows[rows], representatives=None
    )
    return part, rows


def _inherited_colours(before: Level, owners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A colour goes on to the group that has most of its rows."""
    pairs, inverse = np.unique([before.owners, owners], axis=1, return_inverse=True)
    most_first = np.argsort(-np.bincount(inverse.ravel(), sizes), kind="stable")
    wishes, passed_on = np.full(owners.max() + 1, ANY_COLOUR), set()
    for old, new in pairs.T[most_first].tolist():
        if old not in passed_on and wishes[new] == ANY_COLOUR:
            wishes[new] = before.findings.colours[old]
            passed_on.add(old)
    return wishes


def levels(scene: Scene, run: Result) -> Iterator[Level]:
    """The result's own first, and then outwards from it, so that colours change little."""
    from scipy.sparse import csr_array

    findings, hierarchy, parts = scene.findings(GROUP), run.hierarchy, run.parts
    if hierarchy is None or parts is None:
        itself = np.arange(run.n_groups)
        yield Level(run, True, run.effects, findings, itself, itself)
        return
    yield (own := Level(run, True, run.effects, findings, *hierarchy.level(run.n_groups)))
    offered, overlaps = offered_levels(run, hierarchy), _overlaps(run, parts)
    close, place = closeness(scene.panels, scene.rows, parts), offered.index(run.n_groups)
    sample, sampled = _explaining_sample(run, parts)
    for outwards in offered[:place][::-1], offered[place + 1 :]:
        level = own
        for k in outwards:
            (owners, nodes), labels = hierarchy.level(k), hierarchy.labels(parts, k)
            joining = csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))))
            result = _with_groups(run, labels, _best_jaccards(joining, overlaps))
            wishes = _inherited_colours(level, owners, hierarchy.sizes)
            colours = choose_colours((joining @ close @ joining.T).tocsr(), wishes)
            findings = Findings(GROUP, labels, scene.rows, colours, ~result.significant)
            effects = measure_effects(sample, labels[sampled], k)
            yield (level := Level(result, False, effects, findings, owners, nodes))
