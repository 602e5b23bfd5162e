"""The settings that a search may try, and the fixed design that it starts with."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import starfold_gpu.checks as checks
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.params import (
    MAX_COMPONENTS,
    MAX_MIN_SAMPLES,
    SELECTION_METHODS,
    Params,
    default_params,
)

# A place in the space: a value for each of its fields.
Point = dict[str, Any]


class Axis(NamedTuple):
    low: Any
    high: Any
    log: bool
    whole: bool

    def clip(self, value: float) -> Any:
        return min(max(value, self.low), self.high)

    def at(self, unit: float) -> Any:
        if self.log:
            value = self.low * (self.high / self.low) ** unit
            return self.clip(round(value) if self.whole else value)
        if self.whole:
            return self.clip(self.low + math.floor(unit * (self.high - self.low + 1)))
        return self.clip(self.low + unit * (self.high - self.low))


def _bounds(name: str, pair: Any, check: Callable[[str, Any], Any]) -> tuple[Any, Any]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(f"{name} must be a pair (low, high), not {pair!r}")
    low, high = (check(name, bound) for bound in pair)
    if low > high:
        raise InputError(f"{name} must not have its low bound above its high one: {pair!r}")
    return low, high


@dataclass(frozen=True)
class Space:
    """The settings that a search may try. Each pair is (low, high), and includes both.

    Parameters
    ----------
    n_neighbors : (int, int), default (5, 100)
        UMAP's neighbours, from 2 to 100, counting the row itself. Searched in log.
    min_dist : (float, float), default (0.0, 0.5)
        UMAP's least distance between rows in the layout, from 0 to 1.
    n_components : (int, int), default (2, 10)
        The layout's dimensions, from 1 to 100.
    min_cluster_size : (int, int) or None, default None
        HDBSCAN's smallest group, in rows of a subset. Searched in log. None is from 5 to the
        larger of 50 and a twentieth of the rows in the search, and to a fifth of them in
        the consensus.
    min_samples_fraction : (float, float), default (0.05, 1.0)
        HDBSCAN's `min_samples` as a share of `min_cluster_size`, above 0 and up to 1. Searched in
        log. The search keeps `min_samples` at 1,023 or less.
    selection_method : tuple of str, default ("eom", "leaf")
        How HDBSCAN may pick groups from its tree: by excess of mass, or its leaves.

    Raises
    ------
    ValueError
        If a value is bad. The message names its field.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> large_groups = starfold.Space(min_cluster_size=(200, 2000), selection_method=("eom",))
    >>> starfold.Config(space=large_groups).space.min_cluster_size
    (200, 2000)
    """

    n_neighbors: tuple[int, int] = (5, 100)
    min_dist: tuple[float, float] = (0.0, 0.5)
    n_components: tuple[int, int] = (2, 10)
    min_cluster_size: tuple[int, int] | None = None
    min_samples_fraction: tuple[float, float] = (0.05, 1.0)
    selection_method: tuple[str, ...] = SELECTION_METHODS

    def __post_init__(self) -> None:
        share = partial(checks.real, low=0, high=1)
        rules: dict[str, Callable[[str, Any], Any]] = {
            "n_neighbors": partial(checks.integer, low=2, high=100),
            "min_dist": share,
            "n_components": partial(checks.integer, low=1, high=MAX_COMPONENTS),
            "min_samples_fraction": share,
        }
        if self.min_cluster_size is not None:
            rules["min_cluster_size"] = partial(checks.integer, low=2)
        bounds = {name: _bounds(name, getattr(self, name), rule) for name, rule in rules.items()}
        methods = checks.choices("selection_method", self.selection_method, SELECTION_METHODS)
        checks.set_fields(self, selection_method=methods, **bounds)
        if self.min_samples_fraction[0] == 0:
            raise InputError("min_samples_fraction must stay above 0: it is searched in log")
        if not methods:
            raise InputError("selection_method must offer at least one method")

    def axes(self, rows: int, fit_rows: int) -> dict[str, Axis]:
        """The numeric axes for a table of `rows` whose subsets have `fit_rows`."""
        fewest, most = (min(bound, fit_rows - 1) for bound in self.n_neighbors)
        sizes = self.min_cluster_size or (5, max(50, rows // 20))
        return {
            "n_neighbors": Axis(fewest, most, log=True, whole=True),
            "min_dist": Axis(*self.min_dist, log=False, whole=False),
            "n_components": Axis(*self.n_components, log=False, whole=True),
            "min_cluster_size": Axis(*sizes, log=True, whole=True),
            "min_samples_fraction": Axis(*self.min_samples_fraction, log=True, whole=False),
        }


def params_at(point: Point) -> Params:
    values = dict(point)
    samples = round(values.pop("min_samples_fraction") * values["min_cluster_size"])
    return Params(min_samples=max(1, min(samples, MAX_MIN_SAMPLES)), **values)


def _default_trial(axes: dict[str, Axis], methods: tuple[str, ...]) -> tuple[Point, Params]:
    wanted = default_params().to_dict() | {"min_samples_fraction": 1.0}
    point = {name: axis.clip(wanted[name]) for name, axis in axes.items()}
    point["selection_method"] = "eom" if "eom" in methods else methods[0]
    params, shares = params_at(point), axes["min_samples_fraction"]
    fewest = max(1, math.ceil(shares.low * params.min_cluster_size))
    most = max(1, math.floor(shares.high * params.min_cluster_size))
    samples = min(max(params.min_samples, fewest), most, MAX_MIN_SAMPLES)
    return point, dataclasses.replace(params, min_samples=samples)


def design(
    axes: dict[str, Axis], methods: tuple[str, ...], n_explore: int, seed: int
) -> list[tuple[Point, Params]]:
    """Trial 0, then a Sobol sequence over the numeric axes with the methods taking turns."""
    from scipy.stats import qmc

    trials = [_default_trial(axes, methods)]
    # `rng=seed` would give other points than the CPU Starfold's.
    for index, units in enumerate(qmc.Sobol(len(axes), seed=seed).random(n_explore).tolist()):
        point = {name: axes[name].at(unit) for name, unit in zip(axes, units, strict=True)}
        point["selection_method"] = methods[index % len(methods)]
        trials.append((point, params_at(point)))
    return trials
