"""Do the p-value, the intervals and the shift test mean what they say? Seeds 0 to 99."""

from dataclasses import replace

import numpy as np
from scipy.stats import sem

import starfold_gpu as starfold
from bench.record import in_parallel, run_parts
from bench.synthetic import structureless, survey
from bench.tables import load_table

SMALL = starfold.Config(
    space=starfold.Space(n_components=(2, 3)),
    n_trials=9,
    n_explore=4,
    n_rescore=2,
    n_null_rescore=2,
    n_worlds=2,
    second_look=False,
)
LONG_RUN_PLANS = 20


def one_structureless(seed: int, config: starfold.Config = SMALL) -> dict[str, float]:
    """A run's own confirmation is the first plans of a longer one; the rest give the long run."""
    x, plans = structureless(seed), config.n_confirm
    options = {"random_state": seed, "n_jobs": 1}
    result = starfold.recover(
        x, config=replace(config, null_families=("gaussian_copula",)), **options
    )
    longer = starfold.recover(
        x, config=replace(config, n_confirm=plans + LONG_RUN_PLANS), **options
    )
    long_run, (low, high) = (
        np.mean(longer.confirmation.gaps[plans:]),
        result.confirmation.gap_interval,
    )
    return {
        "rejected": result.null.structure_supported,
        "held": low <= long_run <= high,
        "confirmed_error": result.confirmation.gap - long_run,
        "fresh_error": result.search.gap_selected - long_run,
    }


def calibration_and_intervals():
    runs = in_parallel(one_structureless, range(100))
    by_name = {name: [float(run[name]) for run in runs] for name in runs[0]}
    counts = {name: sum(by_name.pop(name)) for name in ("rejected", "held")}
    return counts | {
        name: f"{np.mean(own):.4f} +/- {sem(own):.4f}" for name, own in by_name.items()
    }


def digits_p_value():
    config = starfold.Config(second_look=False, null_families=("gaussian_copula",))
    result = starfold.recover(load_table("digits").x, config=config)
    seconds, fits = result.provenance["stage_seconds"], result.provenance["stage_fits"]
    per_fit = {stage: round(seconds[stage] / fits[stage], 4) for stage in ("search", "null")}
    return {"p": result.null.p_value, "seconds_per_fit": per_fit}


def _with_and_without_visits(seed: int) -> list[list[float]]:
    x = load_table("digits").cut(400, seed).x
    visits = np.repeat(x, 6, axis=0)
    visits += 0.01 * x.std(axis=0) * np.random.default_rng(seed).normal(size=visits.shape)
    tables = (x, None), (visits, np.arange(len(visits)) // 6)
    runs = (
        starfold.recover(own, units=ids, config=SMALL, random_state=seed, n_jobs=1)
        for own, ids in tables
    )
    return [[run.confirmation.agreement, run.confirmation.gap] for run in runs]


def units():
    """Agreement and gap of a table, and the change when each row is visited six times."""
    plain, visited = np.moveaxis(in_parallel(_with_and_without_visits, range(10)), 1, 0)
    change = visited - plain
    return {"plain": str(plain.mean(axis=0)), "change": f"{change.mean(axis=0)} +/- {sem(change)}"}


def _shift_alarms(seed: int) -> list[bool]:
    x = survey(500, 4, groups=3, seed=seed).x
    result = starfold.recover(
        x[:350], config=replace(SMALL, n_confirm=0, second_look=False), n_jobs=1
    )
    moved = x[350:] + 0.7 * x.std(axis=0) * np.eye(4)[1]
    same, shifted = (starfold.evaluate(result, test, n_jobs=1) for test in (x[350:], moved))
    return [same.shifted, "x1" in shifted.shifted_columns]


def shift():
    false, found = np.sum(in_parallel(_shift_alarms, range(100)), axis=0).tolist()
    return {"unshifted called shifted": false, "shift of 0.7 sigma found in its column": found}


if __name__ == "__main__":
    run_parts("honesty", __doc__, calibration_and_intervals, units, shift, digits_p_value)
