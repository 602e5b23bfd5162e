"""Every option of a run."""

import dataclasses
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from starfold_gpu.checks import boolean, choice, choices, fraction, integer, real, set_fields
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.primitives.scaling import SCALINGS, Scaling, Weighted
from starfold_gpu.method.nulls.copies import FAMILIES, SINGLE_PEAKED
from starfold_gpu.method.scoring.plans import subset_size
from starfold_gpu.method.space import Space

NULL_PROCEDURES = ("exploration", "full_search")
CONSENSUS_BYTES_PER_PAIR = 16
MIN_ROWS = 50
LEAST_WEIGHT = 1e-30  # of the largest: float32 would lose a column with less
FEWEST_HELD_OUT = 5  # on fewer rows, any two fits agree by chance

_AT_LEAST = {
    "n_trials": 3,
    "n_explore": 2,
    "n_resamples": 2,
    "patience": 1,
    "n_complete_pruned": 0,
    "n_rescore": 1,
    "n_null_rescore": 0,
    "n_confirm": 0,
    "n_worlds": 2,
    "n_null_max": 1,
    "null_exceedances": 1,
    "consensus_budget_bytes": 1,
    "consensus_check_rows": 2,
}

# Counts that a run always makes in full. The others are only ceilings.
_AT_MOST = {
    "n_explore": 32_768,
    "n_resamples": 1000,
    "n_null_rescore": 1000,
    "n_confirm": 1000,
    "n_worlds": 32_767,
}

# The fields that have no part in a search, and so may differ when it is calibrated.
_AFTER_THE_SEARCH = (
    *("n_confirm", "n_worlds", "world_fraction", "consensus_budget_bytes", "consensus_check_rows"),
    *("null_families", "null_procedure", "n_null_max", "null_exceedances", "alpha"),
    "check_backends",
)


def _checked_weights(weights: Any) -> tuple[float, ...]:
    listed = (
        list(weights) if np.iterable(weights) and not isinstance(weights, str | Mapping) else []
    )
    if not listed:
        raise InputError(f"weights must hold one number for each fitted column, not {weights!r}")
    checked = tuple(real("a weight", weight, 0) for weight in listed)
    if min(checked) <= max(checked) * LEAST_WEIGHT:
        raise InputError(
            f"each weight must be above 0, and above {LEAST_WEIGHT:g} of the largest, not "
            f"{min(checked):g}: leave that column out, or carry it"
        )
    return checked


@dataclass(frozen=True)
class Config:
    """The options of a run.

    A *plan* is a few random subsets of the rows, on which a setting is scored. A *copy* is a table
    with the same columns but no groups. A setting's *gap* is its score on the table, less its
    score on copies.

    Parameters
    ----------
    space : Space, default Space()
        The settings that the search may try.
    scaling : {"auto", "standard", "robust", "peaks", "none"}, default "auto"
        How each column is scaled. "standard", the published method, takes the mean and the
        standard deviation. "auto" is the same, but ignores a few far rows if they would more than
        double the deviation. "robust" takes the median and the interquartile range. "peaks" is
        "auto" within a column's separate peaks; an "auto" run takes it if a column has such peaks.
        "none" keeps the columns' own scales, as for a table that you have scaled yourself.
    n_trials : int, default 48
        The most settings in the published search: the defaults, a Sobol design, then Optuna's TPE.
        It must exceed `n_explore`. A default run stops after the design, so it has no use for this,
        `patience`, `min_improvement`, `prune`, `n_complete_pruned` or `n_rescore`.
    n_explore : int, default 16
        The settings in the Sobol design, whose layouts make the consensus. A power of two, from 2
        to 32,768.
    n_resamples : int, default 3
        The subsets in a plan, from 2 to 1,000.
    resample_fraction : float, default 0.8
        Each subset's share of the rows. It must hold out at least 5.
    patience : int, default 16
        Stop the search when so many trials have gained less than `min_improvement`.
    min_improvement : float, default 0.01
        The least gain in the best gap that counts as progress.
    prune : bool, default True
        Drop a TPE trial whose first two fits score under the median.
    n_complete_pruned : int, default 3
        Finish so many of the pruned trials that could still win.
    n_rescore : int, default 3
        Score so many of the best trials again, on a fresh plan, to choose the winner.
    n_null_rescore : int, default 3
        The fresh copies that those are scored against, up to 1,000. With 0, no gap is taken.
    gap_family : str or None, default "gaussian_copula"
        The published method's copies: also "unimodal_copula" or "independent_marginals". With
        `second_look` they are always single-peaked. With None, no copy is made, and a gap is just
        the score.
    n_worlds : int, default 32
        The refits that measure each row's support and each group's recurrence, from 2 to 32,767.
    world_fraction : float, default 0.8
        Each refit's share of the rows.
    null_families : tuple of str, default ()
        Run the calibration test against copies of these families, named as in `gap_family`.
    null_procedure : {"exploration", "full_search"}, default "exploration"
        That test's statistic for the published method: the largest gap in the Sobol design, or
        the winner's fresh score.
    n_null_max : int, default 19
        The most copies in the test of each group, and of each family in calibration; at least
        ``ceil(1 / alpha) - 1``.
    null_exceedances : int, default 3
        Stop either test when so many copies have matched the table.
    alpha : float, default 0.05
        The level of both tests.
    consensus_budget_bytes : int, default 536870912
        The memory for the consensus check, at 16 bytes for each pair of rows.
    consensus_check_rows : int, default 4096
        The rows sampled for that check, if all of them would pass its budget.
    check_backends : bool, default False
        Also run `compare_backends` on the chosen setting, which needs a GPU.
    n_confirm : int, default 5
        The fresh plans that confirm the winner: 0, or 2 to 1,000. With 0, the gap alone never
        makes a verdict "supported".
    second_look : bool, default True
        Take the groups from many fits together, and test each against single-peaked copies.
        False is the published method, whose answer is one fit of the search's winner.
    merge_repeats : bool, default True
        Count rows once if they repeat, exactly or nearly, far more often than chance would give.
    search_rows : int or None, default None
        Search and confirm on a sample of so many rows, 50 or more. None takes them all.
    weights : tuple of float or None, default None
        For each fitted column, a positive number that multiplies it after scaling.

    Raises
    ------
    ValueError
        If a value is bad. The message names its field.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> config = starfold.Config(n_worlds=100, space=starfold.Space(n_components=(2, 4)))
    >>> config.n_worlds, config.scaling
    (100, 'auto')
    >>> starfold.Config.from_dict(config.to_dict()) == config
    True
    """

    space: Space = field(default_factory=Space)
    scaling: str = "auto"
    n_trials: int = 48
    n_explore: int = 16
    n_resamples: int = 3
    resample_fraction: float = 0.8
    patience: int = 16
    min_improvement: float = 0.01
    prune: bool = True
    n_complete_pruned: int = 3
    n_rescore: int = 3
    n_null_rescore: int = 3
    gap_family: str | None = "gaussian_copula"
    n_worlds: int = 32
    world_fraction: float = 0.8
    null_families: tuple[str, ...] = ()
    null_procedure: str = "exploration"
    n_null_max: int = 19
    null_exceedances: int = 3
    alpha: float = 0.05
    consensus_budget_bytes: int = 536_870_912
    consensus_check_rows: int = 4096
    check_backends: bool = False
    n_confirm: int = 5
    second_look: bool = True
    merge_repeats: bool = True
    search_rows: int | None = None
    weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.space, Space):
            raise InputError(f"space must be a Space, not {self.space!r}")
        if self.gap_family is not None:
            choice("gap_family", self.gap_family, FAMILIES)
        if self.search_rows is not None:
            set_fields(self, search_rows=integer("search_rows", self.search_rows, MIN_ROWS))
        if self.weights is not None:
            set_fields(self, weights=_checked_weights(self.weights))
        switches = ("prune", "check_backends", "second_look", "merge_repeats")
        shares = ("resample_fraction", "world_fraction", "alpha")
        set_fields(
            self,
            **{
                name: integer(name, getattr(self, name), low, _AT_MOST.get(name, math.inf))
                for name, low in _AT_LEAST.items()
            },
            **{name: fraction(name, getattr(self, name)) for name in shares},
            **{name: boolean(name, getattr(self, name)) for name in switches},
            min_improvement=real("min_improvement", self.min_improvement, 0),
            scaling=choice("scaling", self.scaling, SCALINGS),
            null_families=choices("null_families", self.null_families, FAMILIES),
            null_procedure=choice("null_procedure", self.null_procedure, NULL_PROCEDURES),
        )
        self._check_together()

    def _check_together(self) -> None:
        if self.n_explore.bit_count() != 1:
            raise InputError(f"n_explore must be a power of two, not {self.n_explore}")
        if self.n_confirm == 1:
            raise InputError("n_confirm must be 0, or 2 or more: one plan gives no error bar")
        if self.n_trials <= self.n_explore:
            raise InputError(f"n_trials ({self.n_trials}) must exceed n_explore ({self.n_explore})")
        if self.n_null_max < (needed := math.ceil(1 / self.alpha) - 1):
            raise InputError(f"n_null_max must be at least {needed} to reach alpha={self.alpha}")
        if CONSENSUS_BYTES_PER_PAIR * self.consensus_check_rows**2 > self.consensus_budget_bytes:
            raise InputError(
                f"consensus_check_rows={self.consensus_check_rows} needs 16 bytes a pair, more "
                f"than consensus_budget_bytes={self.consensus_budget_bytes}"
            )

    def check_for(self, rows: int) -> None:
        """Refuse options that cannot work on a table of so many independent rows."""
        subset_size(rows, self.world_fraction, "world_fraction")
        searched = min(rows, self.search_rows or rows)
        fitted = subset_size(searched, self.resample_fraction, "resample_fraction")
        if searched - fitted < FEWEST_HELD_OUT:
            raise InputError(
                f"resample_fraction={self.resample_fraction} holds out {searched - fitted} of "
                f"{searched:,} rows, and a fit is scored on at least {FEWEST_HELD_OUT}: lower it"
            )
        sizes = self.space.axes(searched, fitted)["min_cluster_size"]
        for name, lowest, needed in (
            ("min_cluster_size", sizes.low, 2 * sizes.low),  # HDBSCAN finds two groups, or none
            ("n_components", self.space.n_components[0], self.space.n_components[0] + 2),
        ):
            if fitted < needed:
                raise InputError(
                    f"Space.{name} starts at {lowest:,}, which needs fits of {needed:,} rows, and "
                    f"resample_fraction={self.resample_fraction} leaves {fitted:,} of {searched:,}"
                )

    @property
    def column_scaling(self) -> Scaling:
        return Weighted(self.scaling, self.weights) if self.weights else self.scaling

    @property
    def copy_family(self) -> str | None:
        """The family that gaps are taken against, or None if a gap is just the score."""
        return self.gap_family if self.n_null_rescore else None

    def for_given_setting(self) -> Self:
        """Its copies are single-peaked, as a consensus's are: a Gaussian copula keeps any groups
        that one column separates. The published method keeps its own."""
        if self.second_look and self.gap_family:
            return dataclasses.replace(self, gap_family=SINGLE_PEAKED)
        return self

    def to_dict(self) -> dict[str, Any]:
        """Through JSON, so that it is the same before and after saving."""
        return json.loads(json.dumps(dataclasses.asdict(self)))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Fields that are left out keep their defaults."""
        space = values.get("space", {})
        if not isinstance(space, Mapping):
            raise InputError(f"space must hold the fields of a Space, not {space!r}")
        for owner, given in ((cls, values), (Space, space)):
            for name in given:
                choice(f"a field of {owner.__name__}", name, list(owner.__dataclass_fields__))
        return cls(**{**values, "space": Space(**space)})

    def search_differences(self, other: "Config") -> list[str]:
        """The fields in which a search under `other` would not be this one's."""
        mine, theirs = self.to_dict(), other.to_dict()
        return [k for k in mine if k not in _AFTER_THE_SEARCH and mine[k] != theirs[k]]
