"""A setting of UMAP and HDBSCAN."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from starfold_gpu.checks import choice, integer, real, set_fields

MAX_MIN_SAMPLES = 1023
MAX_NEIGHBORS = 1024
MAX_COMPONENTS = 100
SELECTION_METHODS = ("eom", "leaf")


@dataclass(frozen=True)
class Params:
    """A setting: the six values that one UMAP and HDBSCAN fit depends on.

    Parameters
    ----------
    n_neighbors : int, default 15
        UMAP's neighbours, from 2 to 1,024, counting the row itself.
    min_dist : float, default 0.1
        UMAP's least distance between rows in the layout, from 0 to 1.
    n_components : int, default 2
        The layout's dimensions, from 1 to 100.
    min_cluster_size : int, default 5
        HDBSCAN's smallest group, of 2 rows or more.
    min_samples : int, default 5
        HDBSCAN reads a row's density from the distance to so many other rows, from 1 to
        `min_cluster_size`. As in the `hdbscan` package, the row itself is not counted;
        scikit-learn counts it.
    selection_method : {"eom", "leaf"}, default "eom"
        How HDBSCAN picks groups from its tree: by excess of mass, or its leaves.

    Raises
    ------
    ValueError
        If a value is bad. The message names its field.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> params = starfold.Params(n_neighbors=30, min_cluster_size=50)
    >>> params.to_dict()["min_samples"]
    5
    >>> starfold.Params.from_dict(params.to_dict()) == params
    True
    """

    n_neighbors: int = 15
    min_dist: float = 0.1
    n_components: int = 2
    min_cluster_size: int = 5
    min_samples: int = 5
    selection_method: str = "eom"

    def __post_init__(self) -> None:
        size = integer("min_cluster_size", self.min_cluster_size, 2)
        set_fields(
            self,
            n_neighbors=integer("n_neighbors", self.n_neighbors, 2, MAX_NEIGHBORS),
            min_dist=real("min_dist", self.min_dist, 0, 1),
            n_components=integer("n_components", self.n_components, 1, MAX_COMPONENTS),
            min_cluster_size=size,
            min_samples=integer("min_samples", self.min_samples, 1, size),
            selection_method=choice("selection_method", self.selection_method, SELECTION_METHODS),
        )

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{field.name: values[field.name] for field in dataclasses.fields(cls)})

    def moved(self, from_rows: int, to_rows: int) -> Self:
        """The setting that asks for groups of the same share of another number of rows."""
        if from_rows == to_rows:
            return self
        factor = to_rows / from_rows
        size = max(2, min(round(factor * self.min_cluster_size), to_rows))
        samples = max(1, min(round(factor * self.min_samples), size, MAX_MIN_SAMPLES))
        return dataclasses.replace(self, min_cluster_size=size, min_samples=samples)


def default_params() -> Params:
    """The defaults of UMAP and HDBSCAN, which every search starts from.

    Returns
    -------
    Params
        The same as ``Params()``.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> defaults = starfold.default_params()
    >>> defaults.n_neighbors, defaults.min_dist, defaults.min_cluster_size
    (15, 0.1, 5)
    """
    return Params()
