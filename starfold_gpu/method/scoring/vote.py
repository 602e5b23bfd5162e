"""Labels for rows that a fit has not seen: the commonest among their nearest fitted rows."""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    Array,
    device_function,
    f32,
    i64,
    kernel,
    sqrt,
)
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.fitting.primitives.arithmetic import key_row, key_value
from starfold_gpu.method.scoring.agreement import ABSENT


@device_function
def vote(labels: Array, voters: Array) -> tuple[int, int]:
    """The winning label and its votes. Noise votes too, and a tie goes to the smallest label."""
    winner, most = -1, 0
    for voter in range(voters.shape[0]):
        label, votes = i64(labels[key_row(voters[voter])]), 0
        for other in range(voter, voters.shape[0]):  # complete at a label's first voter
            votes += i64(labels[key_row(voters[other])] == label)
        if votes > most or (votes == most and label < winner):
            winner, most = label, votes
        if 2 * most > voters.shape[0]:
            break
    return winner, most


@kernel()
def count_votes(
    entry: int,
    query: int,
    labels: Annotated[I32, "entry row"],
    voters: Annotated[I64, "entry query rank"],
    winners: Annotated[I32, "entry query"],
    measures: Annotated[F32, "entry measure query"],
) -> None:
    """A k-nearest-neighbour classifier: the winner is the commonest label of the k voters.

    The two measures are its votes / k, and the distance to the nearest voter.
    """
    winner, votes = vote(labels[entry], voters[entry, query])
    winners[entry, query] = winner
    measures[entry, 0, query] = f32(votes) / f32(voters.shape[2])
    measures[entry, 1, query] = sqrt(key_value(voters[entry, query, 0]))


def cast_votes(engine: Engine, labels: Any, voters: Any) -> tuple[np.ndarray, np.ndarray]:
    count, queries, _ = voters.shape
    winners = engine.empty((count, queries), np.int32)
    measures = engine.empty((count, 2, queries), np.float32)
    engine.launch(count_votes, (count, queries), labels, voters, winners, measures)
    return engine.download(winners), engine.download(measures)


@kernel()
def place_members(
    subset: int,
    place: int,
    rows: Annotated[I32, "subset row"],
    places: Annotated[I32, "subset table_row"],
) -> None:
    """The inverse of a subset's list of rows: places[rows[place]] = place."""
    places[subset, rows[subset, place]] = place


def member_places(engine: Engine, prepared: PreparedSubsets) -> Any:
    """By subset and row of its table: the row's place in the subset, or -1."""
    count, held_out = prepared.held_out.shape
    places = engine.full((count, prepared.rows + held_out), -1, np.int32)
    engine.launch(place_members, prepared.members.shape, prepared.members, places)
    return places


@kernel()
def label_held_out(
    pair: int,
    query: int,
    pairs: Annotated[I32, "pair side"],
    sources: Annotated[I32, "fit"],
    labels: Annotated[I32, "fit row"],
    places: Annotated[I32, "subset table_row"],
    held_out: Annotated[I32, "subset query"],
    voters: Annotated[I64, "subset query rank"],
    own: Annotated[I32, "pair query"],
    predicted: Annotated[I32, "pair query"],
) -> None:
    """Two labels for each row that a pair's first fit lacks, as in prediction strength.

    `predicted` is the commonest label of the row's nearest rows in the first fit. `own` is its
    label in the second fit, or ABSENT if that lacks the row too.
    """
    teacher, judge = pairs[pair, 0], pairs[pair, 1]
    place = places[sources[judge], held_out[sources[teacher], query]]
    own[pair, query] = i64(labels[judge, place]) if place >= 0 else ABSENT
    predicted[pair, query] = vote(labels[teacher], voters[sources[teacher], query])[0]


@kernel()
def extend_labels(
    fit: int,
    row: int,
    sources: Annotated[I32, "fit"],
    labels: Annotated[I32, "fit row"],
    rows: Annotated[I32, "subset row"],
    held_out: Annotated[I32, "subset query"],
    voters: Annotated[I64, "subset query rank"],
    extended: Annotated[I32, "fit table_row"],
) -> None:
    """Extend a fit's labels to its whole table, with a k-nearest-neighbour classifier.

    A fitted row keeps its label, and a held-out row takes the commonest of its voters'.
    """
    subset, query = sources[fit], row - labels.shape[1]
    if query < 0:
        extended[fit, rows[subset, row]] = labels[fit, row]
    else:
        extended[fit, held_out[subset, query]] = vote(labels[fit], voters[subset, query])[0]


def label_every_row(
    engine: Engine, prepared: PreparedSubsets, subsets: list[int], labels: np.ndarray
) -> np.ndarray:
    """From labels (subset, row) of those prepared subsets, to labels for their whole table."""
    extended = engine.empty((len(subsets), prepared.rows + prepared.held_out.shape[1]), np.int32)
    own = (engine.upload(part, np.int32) for part in (subsets, labels))
    plan = prepared.members, prepared.held_out, prepared.voters
    engine.launch(extend_labels, extended.shape, *own, *plan, extended)
    return engine.download(extended).astype(np.min_scalar_type(-1 - int(labels.max(initial=0))))
