"""The calibration test: does the search find as much on structureless copies?"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from starfold_gpu.method.config import Config
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.recipes import Copy
from starfold_gpu.method.scoring.score import gap
from starfold_gpu.method.search.score_jobs import score_settings
from starfold_gpu.method.search.search import SearchResult, run_search
from starfold_gpu.method.search.second_look import look_again
from starfold_gpu.method.search.trials import Design, search_plans
from starfold_gpu.method.seeds import Stream

# From a family's position and some copy numbers to the statistic on each of those copies.
Measure = Callable[[int, range], Sequence[float]]


@dataclass(frozen=True)
class NullEvidence:
    """The tuples hold one item per family."""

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


def p_value(exceedances: int, copies: int) -> float:
    return (exceedances + 1) / (copies + 1)


def clopper_pearson(hits: int, tries: int) -> tuple[float, float]:
    from scipy.special import betaincinv

    low = betaincinv(hits, tries - hits + 1, 0.025) if hits else 0.0
    high = betaincinv(hits + 1, tries - hits, 0.975) if hits < tries else 1.0
    return float(low), float(high)


def _exceeding(values: Sequence[float], observed: float) -> int:
    return sum(value >= observed for value in values)


def _sequence(
    config: Config, observed: float, measure: Callable[[range], Sequence[float]]
) -> tuple[float, ...]:
    """A batch has as many copies as exceedances are lacking, so it never passes the stop."""
    values: list[float] = []
    while lacking := min(
        config.null_exceedances - _exceeding(values, observed), config.n_null_max - len(values)
    ):
        values += measure(range(len(values) + 1, len(values) + 1 + lacking))
    return tuple(values)


def weigh_copies(config: Config, observed: float, measure: Measure) -> NullEvidence:
    families = config.null_families
    skipped = (
        "null_not_run" if not families else None if observed > 0 else "observed_statistic_zero"
    )
    values = tuple(
        () if skipped else _sequence(config, observed, partial(measure, position))
        for position in range(len(families))
    )
    counts, hits = tuple(map(len, values)), tuple(_exceeding(own, observed) for own in values)
    p_values = tuple(map(p_value, hits, counts))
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


def _exploration_maxima(tables: Sequence[Run]) -> list[float]:
    """Each table's largest gap over the fixed design, against a copy of either look's family."""
    design, looks = Design(tables[0]), tables[0].config.looks
    plans = [search_plans(table, looks) for table in tables]
    every_plan = [plan for own in plans for plan in own]
    scores = score_settings(tables[0], every_plan, design.settings, design.spec)
    return [
        max(
            (
                gap(scores[table, params], *(scores[copy, params] for copy in against))
                for params in design.settings
                for against in [[copy] for copy in copies] or [[]]
                if not scores[table, params].error
            ),
            default=0.0,
        )
        for table, *copies in plans
    ]


def _statistics(tables: Sequence[Run]) -> list[float]:
    if tables[0].config.null_procedure == "exploration":
        return _exploration_maxima(tables)
    return [look_again(t, run_search(t, t.config.copy_family)).score_selected for t in tables]


def calibrate(run: Run, search: SearchResult) -> NullEvidence:
    """The table's own statistic is computed just as each copy's is."""
    config, began = run.config, time.perf_counter()

    def measure(position: int, numbers: range) -> list[float]:
        seeds = (run.seed(Stream.CALIBRATION_COPY, position, number) for number in numbers)
        return _statistics([run.derived(Copy(config.null_families[position], s)) for s in seeds])

    if not config.null_families:
        full = config.null_procedure == "full_search"
        return weigh_copies(
            config, search.score_selected if full else search.exploration_max, measure
        )
    (observed,) = _statistics([run])
    before = run.n_fits
    evidence = weigh_copies(config, observed, measure)
    return replace(evidence, n_fits=run.n_fits - before, seconds=time.perf_counter() - began)
