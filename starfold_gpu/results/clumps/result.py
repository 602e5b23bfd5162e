"""The result of a search for clumps."""

from dataclasses import dataclass
from typing import Any

from starfold_gpu.results.clumps import catalogue, summary
from starfold_gpu.results.clumps.record import ClumpRecord
from starfold_gpu.results.explaining.table import explanation
from starfold_gpu.results.words import html_list, row_notes


@dataclass(frozen=True, repr=False)
class ClumpResult(ClumpRecord):
    """What `find_clumps` finds, and `Result.clumps` holds: the significant clumps in a field.

    Arrays over rows follow `kept_rows`. Clumps count from 0, the most significant first.

    Attributes
    ----------
    n_clumps : int
        The number of clumps.
    labels : ndarray of int
        The clump that each row is more likely in than not, or -1 for the field.
    likeliest : ndarray of int
        The clump that each row is most likely in, or -1 if it is far from all.
    probability : ndarray of float
        The probability that the row is in that clump. It allows for any errors that were given.
    size : ndarray of int
        The rows with each clump's label.
    p_value : ndarray of float
        For each clump, how often the best clump of a structureless copy scores as much. It allows
        for the whole search, and is 0.01 at the least.
    score : ndarray of float
        The log likelihood ratio of each clump's excess over its surroundings.
    expected_field : ndarray of float
        How many of each clump's rows are expected to be of the field.
    contrast : ndarray of float
        `size` over `expected_field`.
    centre, centre_error : ndarray of float, shape (n_clumps, columns)
        The members' mean and its standard error, in the columns' units. An angle is in the turn
        that the table uses.
    spread, spread_error : ndarray of float, shape (n_clumps, columns)
        The members' standard deviation, without any errors that were given, and its own error.
    n_copies : int
        The copies that were searched: 99, or fewer if nothing could be significant.
    skipped : str or None
        Why a run of `recover` made no search.
    truth : LabelComparison or None
        The clumps against known classes, if those were given.
    n_input_rows, kept_rows, left_out, undefined, ids : as in `Result`
        The input's rows, and which of them were used.
    table, columns, column_units, column_names, unit_names, expressions, reading : as in `Result`
        The searched columns, and how they were read.
    carried, carried_columns, panels : as in `Result`
        The columns that the search did not see, and the panels that were asked for.
    effects : Effects
        What `explain` lists, as arrays of clumps by columns.
    representatives, n_repeats, units : as in `Result`
        The rows that are not independent. They take the values of the one that was searched.
    random_state, provenance : as in `Result`
        The seed, and what the search ran on.

    Examples
    --------
    A field of 400 stars, of which the first 40 are a cluster:

    >>> import numpy as np
    >>> import starfold_gpu as starfold
    >>> stars = np.random.default_rng(0).normal(size=(400, 3))
    >>> stars[:40] = 0.5 + 0.02 * stars[:40]
    >>> found = starfold.find_clumps(stars)
    >>> found.size.tolist(), found.p_value.tolist(), found.centre.round(1).tolist()
    ([40], [0.01], [[0.5, 0.5, 0.5]])
    """

    def members(self) -> Any:
        """List each row of the input, in its order, with its clump.

        Returns
        -------
        astropy.table.Table
            Any identifiers, then ``row``, ``clump``, ``clump_probability``, ``likeliest_clump``,
            ``left_out`` and any carried columns. A row that was left out is masked, and
            ``left_out`` says why.

        Examples
        --------
        With what `find_clumps` has ``found`` in a field with a cluster of 40:

        >>> members = found.members()
        >>> len(members[members["clump_probability"] > 0.5])
        40
        """
        return catalogue.members(self)

    def catalogue(self) -> Any:
        """List each clump, with its evidence and its place.

        Returns
        -------
        astropy.table.Table
            ``clump``, ``size``, ``p_value``, ``score``, ``contrast`` and ``expected_field``. Then
            each searched column's name, followed by ``_centre``, ``_centre_error``, ``_spread`` and
            ``_spread_error``, in its unit.

        Examples
        --------
        >>> found.catalogue()["x0_centre"].round(1).tolist()
        [0.5]
        """
        return catalogue.clumps(self)

    def explain(self, clump: int) -> Any:
        """Rank the columns by how well each one alone tells a clump from the other rows.

        Parameters
        ----------
        clump : int
            The clump, from 0.

        Returns
        -------
        astropy.table.Table
            As from `Result.explain`: each ``column`` with its ``effect_size``, the largest first.

        Examples
        --------
        >>> best = found.explain(0)[0]
        >>> bool(best["effect_size"] > 0.9), bool(best["spread"] < best["spread_outside"] / 20)
        (True, True)
        """
        return explanation(self.effects, "clump", clump)

    def __repr__(self) -> str:
        return f"<ClumpResult: {summary.outcome(self)} among {len(self.labels):,} rows>"

    def _repr_html_(self) -> str:
        return summary.html_view(self) + html_list(row_notes(self))
