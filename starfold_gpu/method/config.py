"""Every option of a run."""

import dataclasses
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from starfold_gpu.checks import boolean, choice, choices, fraction, integer, real, set_fields
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.primitives.scaling import SCALINGS
from starfold_gpu.method.nulls.copies import FAMILIES, SINGLE_PEAKED
from starfold_gpu.method.space import Space

NULL_PROCEDURES = ("exploration", "full_search")
CONSENSUS_BYTES_PER_PAIR = 16
MIN_ROWS = 50

_AT_LEAST = {
    "n_trials": 3,
    "n_explore": 2,
    "n_resamples": 2,
    "patience": 1,
    "n_complete_pruned": 0,
    "n_rescore": 1,
    "n_null_rescore": 0,
    "n_confirm": 0,
    "n_null_max": 1,
    "null_exceedances": 1,
    "consensus_budget_bytes": 1,
    "consensus_check_rows": 2,
}

# The fields that have no part in a search, and so may differ when it is calibrated.
_AFTER_THE_SEARCH = (
    *("n_confirm", "n_worlds", "world_fraction", "consensus_budget_bytes", "consensus_check_rows"),
    *(
        "null_families",
        "null_procedure",
        "n_null_max",
        "null_exceedances",
        "alpha",
        "check_backends",
    ),
)


@dataclass(frozen=True)
class Config:
    """docs/api.md describes each field. A bad value raises `ValueError` and names its field."""

    space: Space = field(default_factory=Space)
    scaling: str = "standard"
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

    def __post_init__(self) -> None:
        if not isinstance(self.space, Space):
            raise InputError(f"space must be a Space, not {self.space!r}")
        if self.gap_family is not None:
            choice("gap_family", self.gap_family, FAMILIES)
        if self.search_rows is not None:
            set_fields(self, search_rows=integer("search_rows", self.search_rows, MIN_ROWS))
        switches = ("prune", "check_backends", "second_look", "merge_repeats")
        shares = ("resample_fraction", "world_fraction", "alpha")
        set_fields(
            self,
            **{name: integer(name, getattr(self, name), low) for name, low in _AT_LEAST.items()},
            **{name: fraction(name, getattr(self, name)) for name in shares},
            **{name: boolean(name, getattr(self, name)) for name in switches},
            n_worlds=integer("n_worlds", self.n_worlds, 2, 32_767),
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

    @property
    def copy_family(self) -> str | None:
        """The family that gaps are taken against, or None if a gap is just the score."""
        return self.gap_family if self.n_null_rescore else None

    @property
    def looks(self) -> tuple[str | None, ...]:
        """The family of the first search, then that of a second look if one may follow."""
        again = self.second_look and self.copy_family not in (None, SINGLE_PEAKED)
        return (self.copy_family, SINGLE_PEAKED) if again else (self.copy_family,)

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
