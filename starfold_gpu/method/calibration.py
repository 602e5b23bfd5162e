"""The calibration test: does the search find as much on structureless copies?"""

from dataclasses import dataclass

from starfold_gpu.method.config import Config
from starfold_gpu.method.search import SearchResult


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


def not_run(search: SearchResult, config: Config) -> NullEvidence:
    full = config.null_procedure == "full_search"
    return NullEvidence(
        (),
        "full_search_max" if full else "exploration_design_max",
        search.score_selected if full else search.exploration_max,
        *[()] * 6,
        p_value=1.0,
        alpha=config.alpha,
        structure_supported=False,
        skipped_reason="null_not_run",
        n_fits=0,
        seconds=0.0,
    )
