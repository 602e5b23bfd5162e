"""Optuna's multivariate TPE, asked for several points at a time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from starfold_gpu.method.space import Axis, Point

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


class Proposer:
    """Trials are numbered in the order in which they are added or asked for."""

    def __init__(self, axes: dict[str, Axis], methods: tuple[str, ...], seed: int) -> None:
        self._distributions: dict[str, BaseDistribution] = {
            name: (IntDistribution if axis.whole else FloatDistribution)(
                axis.low, axis.high, log=axis.log
            )
            for name, axis in axes.items()
        }
        self._distributions["selection_method"] = CategoricalDistribution(methods)
        self._running: dict[int, optuna.Trial] = {}
        with _quietly():
            # The constant liar keeps the points of one wave apart.
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=0, multivariate=True, constant_liar=True, seed=seed
            )
            self._study = optuna.create_study(direction="maximize", sampler=sampler)

    def add(self, point: Point, state: str, gap: float) -> None:
        trial = optuna.trial.create_trial(
            state=_STATES[state],
            value=gap if state == "complete" else None,
            params=point,
            distributions=self._distributions,
        )
        self._study.add_trial(trial)

    def ask(self) -> Point:
        trial = self._study.ask(self._distributions)
        self._running[trial.number] = trial
        return trial.params

    def tell(self, number: int, state: str, score: float) -> None:
        trial = self._running.pop(number)
        if state == "pruned":
            trial.report(score, step=0)
        self._study.tell(trial, score if state == "complete" else None, _STATES[state])
