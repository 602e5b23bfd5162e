"""The clumps that are reported, by row and by clump."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from starfold_gpu.method.clumps.background import Scaled
from starfold_gpu.method.clumps.candidates import Candidate
from starfold_gpu.method.clumps.chance import is_significant, p_value
from starfold_gpu.method.clumps.members import Members, Moments
from starfold_gpu.method.clumps.shapes import FEWEST_MEMBERS

FIELD = -1
LEAST_SHARE = 0.1  # of a core; a crumb of a high score is no evidence
FEWEST_FIELD_STARS = 0.01  # keeps an isolated clump's contrast finite


@dataclass(frozen=True)
class Clumps:
    """What the search found. Clump 0 is the most significant.

    By row:
    labels : the clump that it is more likely in than not, or -1 for the field.
    likeliest : the clump that it is most likely in, or -1 if it is far from all.
    probability : that it is in that clump.

    By clump:
    size : the rows with its label.
    score : the log likelihood ratio of its excess.
    p_value : how often the best clump of a structureless copy scores as much.
    expected_field : how many of its rows are expected to be field stars.
    contrast : `size` over `expected_field`.

    By clump and column, in the columns' units:
    centre, centre_error : the members' mean.
    spread, spread_error : their standard deviation, without the measurement errors if given.

    n_copies : the copies that were searched: 99, or fewer if nothing could be significant.
    skipped : why there was no search, or None.
    """

    labels: np.ndarray
    likeliest: np.ndarray
    probability: np.ndarray
    size: np.ndarray
    score: np.ndarray
    p_value: np.ndarray
    expected_field: np.ndarray
    contrast: np.ndarray
    centre: np.ndarray
    centre_error: np.ndarray
    spread: np.ndarray
    spread_error: np.ndarray
    n_copies: int
    skipped: str | None = None


def _assign(found: list[Members], rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's label, likeliest clump and probability."""
    likeliest, probability = np.full(rows, FIELD, np.int32), np.zeros(rows)
    for clump, own in enumerate(found):
        higher = own.probability > probability[own.rows]
        likeliest[own.rows[higher]], probability[own.rows[higher]] = clump, own.probability[higher]
    return np.where(probability > 0.5, likeliest, np.int32(FIELD)), likeliest, probability


def _share_scores(found: list[Members], candidates: list[Candidate], rows: int) -> np.ndarray:
    """Clumps share a candidate's score as they share its rows, and each keeps its best."""
    labels, scores = _assign(found, rows)[0], np.zeros(len(found))
    for score, core, _ in candidates:
        clumps, counts = np.unique(labels[core][labels[core] != FIELD], return_counts=True)
        shares = counts / max(int(counts.sum()), len(core) / 2)
        shares[(counts < FEWEST_MEMBERS) | (shares < LEAST_SHARE)] = 0
        scores[clumps] = np.maximum(scores[clumps], score * shares)
    return scores


def no_clumps(matrix: np.ndarray, n_copies: int = 0, skipped: str | None = None) -> Clumps:
    rows, columns = matrix.shape
    return Clumps(
        labels=np.full(rows, FIELD, np.int32),
        likeliest=np.full(rows, FIELD, np.int32),
        probability=np.zeros(rows),
        size=np.zeros(0, np.int64),
        score=np.zeros(0),
        p_value=np.zeros(0),
        expected_field=np.zeros(0),
        contrast=np.zeros(0),
        n_copies=n_copies,
        skipped=skipped,
        **Moments(*np.zeros((4, 0, columns)))._asdict(),
    )


def list_clumps(
    found: list[Members],
    candidates: list[Candidate],
    chance: np.ndarray,
    matrix: np.ndarray,
    scaled: Scaled,
    measure: Callable[[list[Members]], Moments],
) -> Clumps:
    """Those of the mixture's clumps that are significant, best first."""
    scores = _share_scores(found, candidates, len(matrix))
    kept = [i for i in np.argsort(-scores, kind="stable") if is_significant(scores[i], chance)]
    if not kept:
        return no_clumps(matrix, len(chance))
    found, scores = [found[i] for i in kept], scores[kept]
    labels, likeliest, probability = _assign(found, len(matrix))
    moments = Moments(*np.zeros((4, len(found), matrix.shape[1])))
    moments.centre[:] = matrix[0]  # for the columns that do not vary
    for values, measured in zip(moments, measure(found), strict=True):
        values[:, scaled.columns] = measured * scaled.units
    moments.centre[:, scaled.columns] += scaled.origins
    members = labels != FIELD
    size = np.bincount(labels[members], minlength=len(found))
    field = np.bincount(labels[members], 1 - probability[members], len(found))
    return Clumps(
        labels=labels,
        likeliest=likeliest,
        probability=probability,
        size=size,
        score=scores,
        p_value=np.array([p_value(score, chance) for score in scores]),
        expected_field=field.astype(float),
        contrast=size / np.maximum(field, FEWEST_FIELD_STARS),
        n_copies=len(chance),
        **moments._asdict(),
    )
