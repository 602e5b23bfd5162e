"""Results for the tests of the report and of the figures."""

import functools
from dataclasses import replace

import numpy as np
from astropy.table import Table

import starfold_gpu as starfold
from starfold_gpu.results.clumps.catalogue import BY_CLUMP, BY_COLUMN
from tests.helpers import blobs, quick

HOSTILE = [
    "</script><script>window.ran = 1</script>",
    r"$\frac$ $x$",
    "\"'><img src=x onerror=window.ran=1>",
    "=1+1",
    "<!--<script>",
]


@functools.cache
def hostile_run():
    """Three groups with every kind of evidence. The last name is of a carried column."""
    x, classes = blobs(300)
    unseen = classes + np.random.default_rng(1).normal(0, 0.1, len(x))
    config = quick(second_look=True, null_families=("gaussian_copula",), alpha=0.2, n_null_max=4)
    return starfold.recover(
        Table([*x.T, unseen], names=HOSTILE),
        columns=HOSTILE[:4],
        plot=[(HOSTILE[4], HOSTILE[0])],
        ids=[f"{HOSTILE[row % 3]}{row}" for row in range(len(x))],
        truth=np.array(HOSTILE)[classes],
        holdout=0.4,
        config=config,
    )


def clumps_in(found, table, labels, names, units=None):
    """A search's result, with another table and its clumps."""
    first, width = np.zeros(labels.max() + 1, int), table.shape[1]
    return replace(
        found,
        table=table,
        labels=labels,
        kept_rows=np.arange(len(table)),
        columns=tuple(names),
        column_units=units or ("",) * width,
        carried_columns=(),
        panels=(),
        **dict.fromkeys(("reading", "representatives", "ids", "truth")),
        **{name: getattr(found, name)[first] for name in BY_CLUMP},
        **{name: np.ones((len(first), width)) for name in BY_COLUMN},
    )
