"""A paragraph for a paper's methods section, and what it cites."""

from starfold_gpu.plots.evidence import scored_copies
from starfold_gpu.plots.style import shortened
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.clumps.summary import uses_errors
from starfold_gpu.results.result import Result
from starfold_gpu.results.source import Source
from starfold_gpu.results.summary import setting
from starfold_gpu.results.verdict import FAMILY_WORDS

CITATIONS = (
    "Neitzel, A. W., Starfold, version 0.2.0 (software).",
    "McInnes, L., Healy, J. & Melville, J. 2018, UMAP: Uniform Manifold Approximation and "
    "Projection for Dimension Reduction, arXiv:1802.03426.",
    "Campello, R. J. G. B., Moulavi, D. & Sander, J. 2013, Density-Based Clustering Based on "
    "Hierarchical Density Estimates, PAKDD 2013, 160.",
)
OPTUNA = (
    "Akiba, T., Sano, S., Yanase, T., Ohta, T. & Koyama, M. 2019, Optuna: A Next-generation "
    "Hyperparameter Optimization Framework, KDD 2019, 2623."
)
SECOND_SEARCH = (
    "This was a second search, for the most clearly recurring split, as the copies of the first "
    "had kept that split."
)
SCALED = {
    "auto": "scaled to unit variance, far outliers aside",
    "standard": "scaled to unit variance",
    "robust": "scaled by their interquartile ranges",
    "peaks": "scaled to unit variance within any separate peaks",
    "none": "unscaled",
}
NAMED_COLUMNS = 12


def _table(result: Source) -> str:
    names = list(map(shortened, result.column_names))
    listed = f" ({', '.join(names)})" if result.columns and len(names) <= NAMED_COLUMNS else ""
    return f"{len(result.kept_rows):,} rows in {len(names)} columns{listed}"


def _program(result: Source) -> str:
    package, version = (
        result.provenance.get("package", "starfold"),
        result.provenance["starfold_version"],
    )
    return f"{package} {version}, with seed {result.random_state}"


def clump_methods(found: ClumpResult) -> str:
    if found.skipped:
        return ""
    searched = (
        f"We searched {_table(found)} for clumps with {_program(found)}. Each candidate's density "
        "was set against its surroundings and against smooth, single-peaked copula copies of the "
        "table."
    )
    errors = ", which allows for each row's errors" if uses_errors(found) else ""
    tested = (
        f" A clump's p-value compares its score with the best that the whole search gave in each "
        f"of {found.n_copies} further copies. Probabilities of membership come from a mixture of "
        f"the clumps and the field{errors}, and a member's is above 0.5."
    )
    return searched + tested * bool(found.n_clumps)


def _consensus(result: Result) -> list[str]:
    if (hierarchy := result.hierarchy) is None:
        return []
    config, copies = result.config, len(hierarchy.copy_evidence)
    chosen = "that best reproduces the groups" if hierarchy.n_groups > 1 else "with the best score"
    tested = (
        f"Each group's p-value compares the evidence for its borders with that of the best group "
        f"in each of {copies} structureless copies."
    )
    joined = f", joined across their weakest borders into {result.n_groups:,}"
    return [
        f"The groups are the consensus of the design's {config.n_explore * config.n_resamples} "
        f"layouts, each at its setting's best-scoring cut: {hierarchy.n_parts:,} "
        f"part{'s' * (hierarchy.n_parts > 1)}{joined * (hierarchy.n_parts > result.n_groups)}.",
        *[tested] * bool(copies and result.n_groups > 1),
        f"The setting {chosen}, moved to all rows, is {setting(result)}.",
    ]


def _used_optuna(result: Result) -> bool:
    return any(trial.phase not in ("default", "exploration") for trial in result.search.trials)


def citations(result: Result) -> tuple[str, ...]:
    return (*CITATIONS, OPTUNA) if _used_optuna(result) else CITATIONS


def _against(family: str | None) -> str:
    return f", against {FAMILY_WORDS[family]} of the table" if family else ""


def _choice(result: Result) -> list[str]:
    """How the groups came of the settings that were tried."""
    config, search = result.config, result.search
    if search.given:
        return [f"We made no search, and used one setting: {setting(result)}."]
    family = (search.family or config.copy_family) if scored_copies(search) else None
    return [
        f"{len(search.trials)} settings, from the defaults and a Sobol design"
        f"{' and then Optuna (Akiba et al. 2019)' * _used_optuna(result)}, were scored on "
        f"{config.n_resamples} subsets of {config.resample_fraction:.0%} of the rows by held-out "
        f"agreement, coverage and modularity{_against(family)}.",
        *[SECOND_SEARCH] * bool(search.first_look),
        *(_consensus(result) or [f"The chosen setting, moved to all rows, was {setting(result)}."]),
    ]


def _scaling(result: Result) -> str:
    weights = ", ".join(f"{weight:g}" for weight in result.config.weights or ())
    weighted = f", and were given the weights {weights}" if weights else ""
    return f"The columns were {SCALED[result.scaling]}{weighted}."


def methods(result: Result) -> str:
    config = result.config
    confirmed, measured = result.confirmation, result.worlds.property_propagated
    redrawn = ", with new draws of the measurement errors" if measured else ""
    sentences = (
        f"We grouped {_table(result)} by the Starfold method (Neitzel) as implemented in "
        f"{_program(result)}.",
        _scaling(result),
        "A fit lays the rows out with UMAP (McInnes et al. 2018) and clusters the layout with "
        "HDBSCAN (Campello et al. 2013).",
        *_choice(result),
        confirmed
        and f"It was scored on {len(confirmed.gaps)} new sets of subsets that had no part in any "
        f"choice{_against(confirmed.family)}.",
        f"Recurrence and support come from {config.n_worlds} refits on "
        f"{config.world_fraction:.0%} of the rows{redrawn}.",
    )
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))
