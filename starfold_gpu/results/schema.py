"""Every key and array of a saved run. What stands here is released: add to it, and change nothing.

The CPU Starfold's loader needs all that is not `Optional`, and ignores the rest.
"""

import numpy as np

from starfold_gpu.fitting.params import Params
from starfold_gpu.method.clumps.catalogue import Clumps
from starfold_gpu.method.consensus.hierarchy import Hierarchy
from starfold_gpu.method.ensemble.consensus_check import ConsensusCheck
from starfold_gpu.method.ensemble.evidence import WorldEvidence
from starfold_gpu.method.ensemble.support import ClusterComposition
from starfold_gpu.method.scoring.plans import ResamplePlan
from starfold_gpu.method.search.search import Candidate, Origin, SearchResult
from starfold_gpu.method.search.trials import TrialRecord
from starfold_gpu.method.validation.backends import BackendAgreement
from starfold_gpu.method.validation.calibration import NullEvidence
from starfold_gpu.method.validation.confirmation import Confirmation
from starfold_gpu.method.validation.evaluation import Evaluation
from starfold_gpu.method.validation.truth import LabelComparison
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.codecs import Array, Fields, Many, Nullable, Numbered, Optional, Value
from starfold_gpu.results.result import Result
from starfold_gpu.results.source import Identifiers, Source
from starfold_gpu.tables.carried import CarriedColumn
from starfold_gpu.tables.encoding import ColumnEncoding, SourceColumn
from starfold_gpu.tables.left_out import Undefined

INT, FLOAT, BOOL, TEXT, MAPPING = map(Value, (int, float, bool, str, dict))
INTS, FLOATS, TEXTS = map(Many, (INT, FLOAT, TEXT))

PARAMS = Fields(
    Params,
    n_neighbors=INT,
    min_dist=FLOAT,
    n_components=INT,
    min_cluster_size=INT,
    min_samples=INT,
    selection_method=TEXT,
)
TRIAL = Fields(
    TrialRecord,
    number=INT,
    params=PARAMS,
    state=TEXT,
    score=FLOAT,
    raw_score=FLOAT,
    null_score=FLOAT,
    partial_score=Nullable(FLOAT),
    stability=FLOAT,
    coverage=FLOAT,
    modularity=FLOAT,
    fit_counts=INTS,
    fit_noise=FLOATS,
    seconds=FLOAT,
    error=Nullable(TEXT),
    phase=TEXT,
)
CANDIDATE = Fields(
    Candidate,
    params=PARAMS,
    trial_number=INT,
    score=FLOAT,
    fresh_score=FLOAT,
    fresh_pair_scores=FLOATS,
    fit_counts=INTS,
    null_scores=FLOATS,
    gap=FLOAT,
)
PLAN = Fields(
    ResamplePlan,
    n=INT,
    fraction=FLOAT,
    seed=INT,
    indices=Array("plan_indices", np.intp, "subset subset_row", tuple),
    seeds=INTS,
)
_ONE_SEARCH = Fields(
    SearchResult,
    selected=PARAMS,
    trials=Many(TRIAL),
    candidates=Many(CANDIDATE),
    score_selected=FLOAT,
    score_default=FLOAT,
    gap_selected=FLOAT,
    gap_default=FLOAT,
    paired_differences=FLOATS,
    beats_default_under_objective=BOOL,
    selected_is_default=BOOL,
    exploration_max=FLOAT,
    stop_reason=TEXT,
    n_completed=INT,
    n_pruned=INT,
    n_completed_after_prune=INT,
    n_fits=INT,
    seconds=FLOAT,
    plan=PLAN,
    family=Optional(TEXT),
    given=Optional(PARAMS),
    origin=Optional(Fields(Origin, fingerprint=TEXT, random_state=INT, config=MAPPING)),
)
SEARCH = Fields(SearchResult, **_ONE_SEARCH.keys, first_look=Optional(_ONE_SEARCH))
COMPOSITION = Fields(
    ClusterComposition,
    first_cluster=Array("make_up_first_cluster", np.int64, "world"),
    keys=Array("make_up_keys", np.int64, "cell"),
    shares=Array("make_up_shares", np.float64, "cell"),
)
SUPPORT = Array("support", np.float32, "row group")
WORLDS = Fields(
    WorldEvidence,
    {"support": "saved_support", "make_up": "composition"},
    world_labels=Array("world_labels", None, "world row"),
    n_sampled=Array("n_sampled", np.uint16, "row"),
    unresolved=Array("unresolved", np.float32, "row"),
    own_support=Array("own_support", np.float32, "row"),
    unresolved_mass=FLOAT,
    group_recurrence=Array("group_recurrence", np.float32, "group"),
    group_recurrence_band=Array("group_recurrence_band", np.float32, "group bound"),
    count_values=Array("count_values", None, "world"),
    count_interval=INTS,
    count_reference=INT,
    property_median=Array("property_median", np.float64, "group column"),
    property_band=Array("property_band", np.float64, "group column bound"),
    property_propagated=BOOL,
    world_agreement=Array("world_agreement", np.float32, "world"),
    world_seeds=INTS,
    world_errors=TEXTS,
    n_fits=INT,
    seconds=FLOAT,
    make_up=Optional(COMPOSITION),
    support=Optional(SUPPORT),
)
CONSENSUS_CHECK = Fields(
    ConsensusCheck,
    labels=Array("consensus_labels", np.int32, "checked_row"),
    rows=Array("consensus_rows", np.intp, "checked_row"),
    agreement=FLOAT,
    subsampled=BOOL,
    n_rows=INT,
    bytes_used=INT,
    within_association=FLOAT,
    between_association=FLOAT,
    contrast=FLOAT,
)
NULL = Fields(
    NullEvidence,
    families=TEXTS,
    statistic_name=TEXT,
    observed=FLOAT,
    values=Many(FLOATS),
    n_realisations=INTS,
    exceedances=INTS,
    p_values=FLOATS,
    p_intervals=Many(FLOATS),
    stopped_early=Many(BOOL),
    p_value=FLOAT,
    alpha=FLOAT,
    structure_supported=BOOL,
    skipped_reason=Nullable(TEXT),
    n_fits=INT,
    seconds=FLOAT,
)
BACKENDS = Fields(
    BackendAgreement,
    ari=FLOATS,
    coverage=FLOATS,
    agreement=FLOATS,
    assigned_cpu=FLOATS,
    assigned_cuml=FLOATS,
    normalised=FLOATS,
    n_groups_cpu=INTS,
    n_groups_cuml=INTS,
    mean_agreement=FLOAT,
    mean_normalised=FLOAT,
    gpu_engine=Optional(TEXT),
    cpu_seconds=Optional(FLOAT),
    gpu_seconds=Optional(FLOAT),
)
CONFIRMATION = Fields(
    Confirmation,
    family=Nullable(TEXT),
    gap=FLOAT,
    gap_se=FLOAT,
    gap_interval=FLOATS,
    agreement=FLOAT,
    agreement_se=FLOAT,
    coverage=FLOAT,
    coverage_se=FLOAT,
    modularity=FLOAT,
    modularity_se=FLOAT,
    reproduction=FLOAT,
    reproduction_on_copies=FLOAT,
    gap_over_default=FLOAT,
    gap_over_default_se=FLOAT,
    gap_over_default_interval=FLOATS,
    scores=FLOATS,
    gaps=FLOATS,
    default_gaps=FLOATS,
    n_fits=INT,
)
SOURCE_COLUMN = Fields(SourceColumn, name=TEXT, unit=TEXT, missing=FLOATS)
ENCODING = Fields(
    ColumnEncoding,
    missing=Many(FLOATS),
    periods=Many(Nullable(FLOAT)),
    cuts=FLOATS,
    origins=FLOATS,
    sources=Optional(Many(Many(SOURCE_COLUMN))),
)
UNDEFINED = Fields(Undefined, causes=TEXTS, by_row=Array("undefined", np.int32, "input_row"))
IDENTIFIERS = Fields(
    Identifiers,
    column=TEXT,
    values=Array("id_values", None, "input_row"),
    missing=Array("id_missing", np.bool_, "input_row"),
)
EVALUATION = Fields(
    Evaluation,
    n_rows=INT,
    agreement=FLOAT,
    agreement_interval=FLOATS,
    coverage=FLOAT,
    coverage_interval=FLOATS,
    gap=FLOAT,
    gap_interval=FLOATS,
    far_share=FLOAT,
    shifted=BOOL,
    shifted_columns=TEXTS,
    column_p_values=FLOATS,
    distance_p_value=FLOAT,
)


def _carried(number: int) -> Fields:
    return Fields(
        CarriedColumn,
        name=TEXT,
        values=Array(f"carried_{number}_values", None, "input_row"),
        missing=Array(f"carried_{number}_missing", np.bool_, "input_row"),
        unit=TEXT,
        period=FLOAT,
        shares_with=TEXT,
    )


def _comparison(name: str) -> Fields:
    return Fields(
        LabelComparison,
        classes=TEXTS,
        n_rows=INT,
        ari=FLOAT,
        recovery=FLOAT,
        accuracy=FLOAT,
        majority_accuracy=FLOAT,
        recall=Array(f"{name}_recall", np.float64, "class"),
        recall_interval=Array(f"{name}_recall_interval", np.float64, "class bound"),
        precision=Array(f"{name}_precision", np.float64, "class"),
        precision_interval=Array(f"{name}_precision_interval", np.float64, "class bound"),
        cells=Array(f"{name}_cells", np.int64, f"{name}_cell part"),
        n_groups=INT,
        row_classes=Optional(Array(f"{name}_row_classes", np.int32, "row")),
        background=Optional(TEXT),
    )


TRUTH, CLUMP_TRUTH = _comparison("truth"), _comparison("clump_truth")
HIERARCHY = Fields(
    Hierarchy,
    sizes=Array("part_sizes", np.int64, "found_part"),
    joins=Array("joins", np.int32, "join bound"),
    evidence=Array("join_evidence", np.float64, "join"),
    valley=Array("join_valley", np.float64, "join"),
    together=Array("join_together", np.float64, "join"),
    group_evidence=Array("node_evidence", np.float64, "node"),
    p_values=Array("node_p_values", np.float64, "node"),
    copy_evidence=FLOATS,
    alpha=FLOAT,
    n_groups=INT,
)
SOURCE = Fields(
    Source,
    kept_rows=Array("kept_rows", np.intp, "row"),
    provenance=MAPPING,
    table=Optional(Array("table", np.float64, "row column")),
    columns=Optional(Array("columns", np.str_, "column", lambda names: tuple(names.tolist()))),
    column_units=Optional(TEXTS),
    reading=Optional(ENCODING),
    left_out=Optional(Array("left_out", np.int8, "input_row")),
    ids=Optional(IDENTIFIERS),
    representatives=Optional(Array("representatives", np.intp, "row")),
    n_repeats=Optional(INT),
    undefined=Optional(UNDEFINED),
    carried_columns=Optional(Numbered(_carried)),
    panels=Optional(Many(TEXTS)),
)
CLUMPS = Fields(
    Clumps,
    labels=Array("clump_labels", np.int32, "row"),
    likeliest=Array("clump_likeliest", np.int32, "row"),
    probability=Array("clump_probability", np.float64, "row"),
    size=Array("clump_size", np.int64, "clump"),
    score=Array("clump_score", np.float64, "clump"),
    p_value=Array("clump_p_value", np.float64, "clump"),
    expected_field=Array("clump_expected_field", np.float64, "clump"),
    contrast=Array("clump_contrast", np.float64, "clump"),
    centre=Array("clump_centre", np.float64, "clump column"),
    centre_error=Array("clump_centre_error", np.float64, "clump column"),
    spread=Array("clump_spread", np.float64, "clump column"),
    spread_error=Array("clump_spread_error", np.float64, "clump column"),
    n_copies=INT,
    skipped=Nullable(TEXT),
)
CLUMP_RESULT = Fields(ClumpResult, **SOURCE.keys, **CLUMPS.keys, truth=Optional(CLUMP_TRUTH))
RESULT = Fields(
    Result,
    **SOURCE.keys,
    labels=Array("labels", np.int32, "row"),
    strengths=Array("strengths", np.float32, "row"),
    default_labels=Array("default_labels", np.int32, "row"),
    params=PARAMS,
    deployed_params=PARAMS,
    default_params=PARAMS,
    search=SEARCH,
    worlds=WORLDS,
    consensus=CONSENSUS_CHECK,
    null=NULL,
    backends=Nullable(BACKENDS),
    flags=TEXTS,
    verdict=Optional(TEXT),
    verdict_reason=Optional(TEXT),
    confirmation=Optional(CONFIRMATION),
    embedding=Optional(Array("embedding", np.float32, "row component")),
    map=Optional(Array("map", np.float32, "row bound")),
    far_rows=Optional(MAPPING),
    holdout=Optional(EVALUATION),
    holdout_error=Optional(TEXT),
    truth=Optional(TRUTH),
    parts=Optional(Array("parts", np.int32, "row")),
    hierarchy=Optional(HIERARCHY),
    chosen_scaling=Optional(TEXT),
    clump_search=Optional(CLUMPS),
    clump_truth=Optional(CLUMP_TRUTH),
)
