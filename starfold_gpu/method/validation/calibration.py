"""The calibration test: does the method find as much on structureless copies?"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec
from starfold_gpu.method.config import Config
from starfold_gpu.method.consensus.consensus import find_consensus, layout_settings
from starfold_gpu.method.consensus.hierarchy import Hierarchy
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.recipes import Copy
from starfold_gpu.method.nulls.significance import monte_carlo_p
from starfold_gpu.method.scoring.score import gap
from starfold_gpu.method.search.score_jobs import score_settings
from starfold_gpu.method.search.search import SearchResult, run_search
from starfold_gpu.method.search.trials import Design, search_plans
from starfold_gpu.method.seeds import Stream

# From a family's position and some copy numbers to the statistic on each of those copies.
Measure = Callable[[int, range], Sequence[float]]


@dataclass(frozen=True)
class NullEvidence:
    """The calibration test: does the method find as much in structureless copies as in the table?

    The tuples hold one item for each family.

    Attributes
    ----------
    families : tuple of str
        The kinds of copy.
    statistic_name : {"strongest_group", "given_gap", "exploration_design_max", "full_search_max"}
        What was measured: the best group's evidence, the gap of a setting that you gave, the
        design's largest gap, or the winner's score.
    observed : float
        The statistic on the table.
    values : tuple of tuple of float
        The statistic on each copy.
    n_realisations : tuple of int
        The copies that were drawn.
    exceedances : tuple of int
        Those that matched or passed the table.
    p_values : tuple of float
        ``(exceedances + 1) / (n_realisations + 1)``.
    p_intervals : tuple of (float, float)
        Clopper and Pearson's 95% interval for the chance that a copy matches the table.
    stopped_early : tuple of bool
        Whether so many matched that no more were drawn.
    p_value : float
        The largest of `p_values`; 1 if the test was skipped.
    alpha : float
        The level of the test.
    structure_supported : bool
        Whether `p_value` is at most `alpha`.
    skipped_reason : {"null_not_run", "observed_statistic_zero", None}
        Why no copy was drawn, if none was.
    n_fits : int
        The fits of the copies.
    seconds : float
        The time that the test took.

    Examples
    --------
    A run makes this test only if `Config.null_families` asks for it. `null_test` makes it
    afterwards.

    >>> result.null.skipped_reason, result.null.p_value
    ('null_not_run', 1.0)
    """

    families: tuple[str, ...]
    statistic_name: str
    observed: float
    values: tuple[tuple[float, ...], ...]
    n_realisations: tuple[int, ...]
    exceedances: tuple[int, ...]
    p_values: tuple[float, ...]
    p_intervals: tuple[tuple[float, float], ...]
    stopped_early: tuple[bool, ...]
    p_value: float
    alpha: float
    structure_supported: bool
    skipped_reason: str | None
    n_fits: int
    seconds: float


def clopper_pearson(hits: int, tries: int) -> tuple[float, float]:
    from scipy.special import betaincinv

    low = betaincinv(hits, tries - hits + 1, 0.025) if hits else 0.0
    high = betaincinv(hits + 1, tries - hits, 0.975) if hits < tries else 1.0
    return float(low), float(high)


def _exceeding(values: Sequence[float], observed: float) -> int:
    return sum(value >= observed for value in values)


def until_matched(
    config: Config,
    observed: float,
    measure: Callable[[range], Sequence[float]],
    *,
    is_hopeful: bool = False,
) -> tuple[float, ...]:
    """Besag and Clifford's sequential test: copies are drawn until some have matched the table.

    A batch has as many copies as exceedances are lacking, so it never passes the stop. While none
    has matched, a hopeful one has twice the copies so far: it fills a GPU, and seldom wastes any.
    """
    values: list[float] = []
    while (lacking := config.null_exceedances - _exceeding(values, observed)) > 0:
        size = max(lacking, 2 * len(values) * (is_hopeful and lacking == config.null_exceedances))
        if not (numbers := range(len(values) + 1, min(len(values) + size, config.n_null_max) + 1)):
            break
        values += measure(numbers)
    while _exceeding(values[:-1], observed) >= config.null_exceedances:
        values.pop()
    return tuple(values)


def weigh_copies(config: Config, observed: float, measure: Measure) -> NullEvidence:
    families = config.null_families
    skipped = None if observed > 0 else "observed_statistic_zero"
    skipped = skipped if families else "null_not_run"
    values = tuple(
        () if skipped else until_matched(config, observed, partial(measure, position))
        for position in range(len(families))
    )
    counts, hits = tuple(map(len, values)), tuple(_exceeding(own, observed) for own in values)
    p_values = tuple(map(monte_carlo_p, hits, counts))
    full = config.null_procedure == "full_search"
    return NullEvidence(
        families=families,
        statistic_name="full_search_max" if full else "exploration_design_max",
        observed=observed,
        values=values,
        n_realisations=counts,
        exceedances=hits,
        p_values=p_values,
        p_intervals=tuple(map(clopper_pearson, hits, counts)),
        stopped_early=tuple(0 < count < config.n_null_max for count in counts),
        p_value=max(p_values, default=1.0),
        alpha=config.alpha,
        structure_supported=max(p_values, default=1.0) <= config.alpha,
        skipped_reason=skipped,
        n_fits=0,
        seconds=0.0,
    )


def _largest_gaps(
    tables: Sequence[Run], settings: Sequence[Params], spec: GraphSpec
) -> list[float]:
    """Each table's, among these settings."""
    plans = [search_plans(table, table.config.copy_family) for table in tables]
    every_plan = [plan for own in plans for plan in own]
    scores = score_settings(tables[0], every_plan, settings, spec)
    tried = [[[scores[plan, p] for plan in own] for p in settings] for own in plans]
    return [max((gap(*one) for one in own if not one[0].error), default=0.0) for own in tried]


def _search_statistics(tables: Sequence[Run]) -> list[float]:
    if tables[0].config.null_procedure == "exploration":
        design = Design(tables[0])
        return _largest_gaps(tables, design.settings, design.spec)
    return [run_search(table).score_selected for table in tables]


def _strongest_groups(tables: Sequence[Run]) -> list[float]:
    found = find_consensus(tables, layout_settings(tables[0]), Design(tables[0]).spec)
    return [own.strongest for own in found]


def calibrate(run: Run, search: SearchResult, hierarchy: Hierarchy | None) -> NullEvidence:
    """Copies go through what made the answer: the consensus, the search or the one setting."""
    config, began = run.config, time.perf_counter()
    statistics: Callable[[Sequence[Run]], list[float]] = _search_statistics
    if hierarchy:
        statistics = _strongest_groups
    elif search.given:
        own = [search.selected]
        statistics = partial(_largest_gaps, settings=own, spec=run.spec(own))

    def measure(position: int, numbers: range) -> list[float]:
        seeds = (run.seed(Stream.CALIBRATION_COPY, position, number) for number in numbers)
        return statistics([run.derived(Copy(config.null_families[position], s)) for s in seeds])

    if hierarchy:
        observed = float(hierarchy.group_evidence.max())
    elif config.null_families:
        (observed,) = statistics([run])  # afresh, as the search may be another engine's
    else:
        full = config.null_procedure == "full_search"
        observed = search.score_selected if full else search.exploration_max
    before = run.n_fits
    evidence = weigh_copies(config, observed, measure)
    if hierarchy or search.given:
        evidence = replace(evidence, statistic_name="strongest_group" if hierarchy else "given_gap")
    seconds = time.perf_counter() - began if config.null_families else 0.0
    return replace(evidence, n_fits=run.n_fits - before, seconds=seconds)


def calibrated(hierarchy: Hierarchy | None, null: NullEvidence) -> Hierarchy | None:
    """The groups' p-values from a calibration's copies, of the family that came closest."""
    if hierarchy is None or null.skipped_reason:
        return hierarchy
    closest = null.values[null.p_values.index(null.p_value)]
    return replace(hierarchy.tested(closest), alpha=null.alpha)
