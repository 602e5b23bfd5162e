"""How far two engines agree on one setting."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BackendAgreement:
    """The tuples hold one item per seed. `_cuml` fields describe whichever GPU engine ran."""

    ari: tuple[float, ...]
    coverage: tuple[float, ...]
    agreement: tuple[float, ...]
    assigned_cpu: tuple[float, ...]
    assigned_cuml: tuple[float, ...]
    normalised: tuple[float, ...]
    n_groups_cpu: tuple[int, ...]
    n_groups_cuml: tuple[int, ...]
    mean_agreement: float
    mean_normalised: float
