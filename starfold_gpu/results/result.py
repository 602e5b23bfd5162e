"""The result of a run."""

from dataclasses import dataclass
from typing import Any, Self

from starfold_gpu.errors import InputError
from starfold_gpu.results import catalogue, levels, summary
from starfold_gpu.results.clumps.summary import outcome
from starfold_gpu.results.explaining.table import explanation
from starfold_gpu.results.record import Record


@dataclass(frozen=True, repr=False)
class Result(Record):
    """What `recover` finds: the groups, how far to trust them, and any clumps in a field.

    Arrays over rows follow `kept_rows`. Groups count from 0, the largest first, and -1 is noise. In
    a run that the CPU Starfold saved, the fields that it lacks are None.

    Attributes
    ----------
    clumps : ClumpResult or None
        The dense clumps in a field, as `find_clumps` gives them. They have their own p-values, and
        no part in the verdict. None with ``second_look=False``.
    clump_search, clump_truth : Clumps, LabelComparison or None
        The parts of `clumps` that are stored; it shares the rest with this result.
    verdict : {"supported", "weak", "unsupported"}
        Whether the groups are more than structureless copies of the table would give. "unsupported"
        is no proof that there are none, and says nothing of the clumps.
    verdict_reason : str
        Why, in one sentence.
    labels : ndarray of int
        Each row's group, from the consensus of many fits or, with `params` or
        ``second_look=False``, from one fit.
    strengths : ndarray of float
        How far inside its group each row lies, from 0 to 1: the share of its neighbours that are in
        the group or, for one fit, HDBSCAN's strength.
    n_groups : int
        The number of groups.
    group_sizes : ndarray of int
        The rows in each group.
    p_values : ndarray of float
        For each group, how often a copy's best group has as much evidence. NaN for the groups of
        one fit, which have no test.
    significant : ndarray of bool
        For each group, whether that is at most `Config.alpha`.
    parts : ndarray of int or None
        Each row's part in the finest partition, or -1. None for one fit.
    hierarchy : Hierarchy or None
        How the parts join into groups. None for one fit.
    support : ndarray of float, shape (rows, n_groups)
        The mean share of a row's refit clusters that lies in each group. It is a rate, not a
        probability of membership.
    unresolved_mass : float
        The mean share that lies in no group.
    embedding : ndarray of float
        The layout of all the rows with `deployed_params`.
    map : ndarray of float, shape (rows, 2)
        That layout if it is 2-D, or else a further one that is.
    params : Params
        The setting that best reproduces the consensus. For one fit, or one group, it is the
        search's winner, or the setting that you gave.
    deployed_params : Params
        The same, with its sizes moved from a subset to all the rows.
    default_params : Params
        The default setting.
    default_labels : ndarray of int
        The labels from one fit of it, for comparison.
    search : SearchResult
        The settings that were tried, and how `params` was chosen among them.
    confirmation : Confirmation or None
        The gap of `params` on fresh subsets and copies. None with ``n_confirm=0``.
    gap_family : str or None
        The family of the copies that decided the verdict.
    worlds : WorldEvidence
        The refits, with each row's support and each group's recurrence.
    consensus : ConsensusCheck
        A second opinion, which has no part in `labels`: HDBSCAN on how often the refits put two
        rows together. It has its own ``labels`` for its ``rows``, and their ``agreement`` with the
        groups.
    null : NullEvidence
        The calibration test, or why it was skipped.
    holdout : Evaluation or None
        The test on held-out rows, if one was asked for.
    holdout_error : str or None
        Why that test is lacking, although it was asked for.
    truth : LabelComparison or None
        The groups against known classes, if those were given.
    backends : BackendAgreement or None
        The CPU against a GPU, with ``check_backends=True``.
    flags : tuple of str
        The findings that apply, from the CPU Starfold's fixed list. `summary` puts them in words.
    n_input_rows : int
        The rows of the input, held-out ones included.
    kept_rows : ndarray of int
        The input rows that were used.
    left_out : ndarray of int
        For each input row: 0 if kept, 1 for a missing or undefined value, 2 for a placeholder, 3
        for a missing error and 4 if held out.
    undefined : Undefined or None
        If an expression has no value in some rows: the ``causes``, and each input row's in
        ``by_row``.
    table : ndarray of float
        The kept rows of the fitted columns, before scaling.
    columns, column_units : tuple of str or None
        The names and physical units of those columns, if the table has them.
    column_names, unit_names : tuple of str
        The same, with "x0", "x1", ... and "" in place of those that it lacks.
    expressions : tuple of str
        Those of the columns that were computed.
    carried : dict of str to masked array
        By name, the kept rows of each carried column.
    carried_columns : tuple of CarriedColumn
        The same as they are stored: by input row, each with its ``unit`` and any ``period``.
    panels : tuple of (str, str)
        The x and y of the panels that were asked for with `plot`.
    effects : Effects
        What `explain` lists, as arrays of groups by columns.
    reading : ColumnEncoding
        The columns' placeholders and periods, by which new rows are read alike.
    ids : Identifiers or None
        The identifiers of the input rows, if those were given.
    representatives : ndarray of int
        For each row, the row that stood for it in the fits.
    n_repeats : int
        The rows that were merged because they repeat another.
    units : Units
        Those two together. ``units.rows`` are the independent rows that were fitted.
    far_rows : dict
        By column's name, how many far rows its scale ignored.
    scaling : str
        How the columns were scaled for the groups: as in `config`, unless "auto" chose "peaks".
    column_scaling : str or (str, tuple of float)
        That name or, if the columns have weights, the name and the weights.
    chosen_scaling : str or None
        The same as it is stored; None in a run of version 0.1.
    config : Config
        The run's options.
    random_state : int
        The run's seed.
    provenance : dict
        Versions, the engine, the table's SHA-256, and the seconds and fits of each stage.

    Examples
    --------
    With the ``result`` of a run on three blobs:

    >>> result.verdict, result.group_sizes.tolist(), result.significant.tolist()
    ('supported', [50, 50, 50], [True, True, True])
    """

    def members(self) -> Any:
        """List each row of the input, in its order, with its group.

        Returns
        -------
        astropy.table.Table
            Any identifiers, then ``row``, ``group``, ``strength``, ``support``, ``unresolved``,
            ``significant`` and ``part`` (for a consensus), ``map_x``, ``map_y``, the three
            columns of `ClumpResult.members` (if the run has `clumps`), ``left_out`` and any carried
            columns. A row that was left out is masked, and ``left_out`` says why.

        Examples
        --------
        >>> members = result.members()
        >>> len(members[members["group"] == 0])
        50
        """
        return catalogue.members(self)

    def groups(self) -> Any:
        """List each group, with the evidence for it.

        Returns
        -------
        astropy.table.Table
            ``group``, ``size``, ``p_value`` and ``significant`` (for a consensus), ``recurrence``,
            and each fitted column's median. The last two come with their 5th and 95th percentiles
            over the refits. Each column's ``_spread`` is that of `explain`, and carried columns
            have a median and a spread too.

        Examples
        --------
        >>> groups = result.groups()
        >>> groups["size"][groups["significant"]].tolist()
        [50, 50, 50]
        """
        return catalogue.groups(self)

    def explain(self, group: int | None = None, *, clump: int | None = None) -> Any:
        """Rank the columns by how well each one alone tells a group from the other rows.

        Parameters
        ----------
        group : int, optional
            The group, from 0.
        clump : int, optional
            In its place, one of the `clumps`.

        Returns
        -------
        astropy.table.Table
            A row for each fitted column, and each carried one that holds numbers:

            - ``column``, its ``unit``, and its ``role``, "fitted" or "carried".
            - ``effect_size``, from 0 to 1: the most by which one range of the column can hold a
              larger share of the group than of the others, or the reverse (Kuiper's statistic).
            - ``direction``: "high", "low", "tight" (in the others' midst), "wide", or for an angle
              "near" its median.
            - ``shift``, the difference of the medians over the root mean square of the spreads.
            - ``median``, ``spread``, ``median_outside`` and ``spread_outside``. A spread is the
              interquartile range over 1.349, which is sigma for a Gaussian.
            - ``rows``, the group's independent rows that have a value.
            - For a carried column, ``p_value``: how often chance gives such an effect, in any group
              and carried column. And ``follows``: a fitted column that may account for the effect,
              which is then no independent evidence.

            Its ``meta["PHRASE"]`` puts it in a few words.

        Raises
        ------
        ValueError
            If there is no such group or clump, or the run does not store its table.

        Examples
        --------
        >>> best = result.explain(0)[0]
        >>> float(best["effect_size"]), str(best["role"])
        (1.0, 'fitted')
        """
        if (group is None) == (clump is None):
            raise InputError("give one of group and clump")
        if clump is None:
            return explanation(self.effects, "group", group)
        if self.clumps is None:
            raise InputError("this run made no search for clumps")
        return self.clumps.explain(clump)

    def at_level(self, k: int) -> Self:
        """Join the parts into another number of groups. It makes no new layout.

        Support, recurrence, the comparison with known classes and the verdict are worked out for
        the new groups. The setting and its confirmation stay the run's, as do the clumps, and a
        hold-out's test is dropped.

        Parameters
        ----------
        k : int
            The number of groups, from 1 to ``hierarchy.n_parts``.

        Returns
        -------
        Result
            A result with `k` groups.

        Raises
        ------
        ValueError
            If `k` is out of range, or the groups are one fit's and so have no levels.

        Examples
        --------
        >>> result.at_level(2).group_sizes.tolist()
        [100, 50]
        """
        return levels.at_level(self, k)

    def __repr__(self) -> str:
        groups = f"{self.verdict}, {self.n_groups:,} groups among {len(self.labels):,} rows"
        if not (clumps := self.clumps) or not clumps.n_clumps:
            return f"<Result: {groups}>"
        return f"<Result: {outcome(clumps)}; verdict on the groups: {groups}>"

    def _repr_html_(self) -> str:
        return summary.notebook_view(self)
