"""A result with its parts joined into another number of groups. It needs no new layout."""

from dataclasses import replace

import numpy as np

import starfold_gpu.checks as checks
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.errors import InputError
from starfold_gpu.method.consensus.neighbourhoods import neighbour_shares
from starfold_gpu.method.ensemble.consensus_check import check_consensus
from starfold_gpu.method.ensemble.evidence import weigh_refits
from starfold_gpu.method.ensemble.refits import Refit, cluster_medians
from starfold_gpu.method.scoring.agreement import ABSENT
from starfold_gpu.method.seeds import Stream, derive_seed
from starfold_gpu.method.validation.truth import Classes, compare_with_classes
from starfold_gpu.results.findings import concluded
from starfold_gpu.results.record import Record


def at_level[AnyRecord: Record](result: AnyRecord, k: int) -> AnyRecord:
    hierarchy, worlds, units = result.hierarchy, result.worlds, result.units
    if hierarchy is None or result.parts is None or result.table is None:
        raise InputError("this run has no levels: its groups are one fit's, not a consensus")
    if checks.integer("k", k, 1, hierarchy.n_parts) == result.n_groups:
        return result
    labels = hierarchy.labels(result.parts, k)
    own, matrix = labels[units.rows], result.table[units.rows]
    world_labels, refits = worlds.world_labels[:, units.rows], []
    for found, seed, error in zip(
        world_labels, worlds.world_seeds, worlds.world_errors, strict=True
    ):
        rows = np.flatnonzero(found != ABSENT)
        medians = cluster_medians(matrix[rows], own[rows], k)
        refits.append(Refit(rows, found[rows].astype(np.int32), medians, seed, error))
    with open_engine("cpu", None) as engine:
        table = engine.upload(matrix[None], "f8")
        strengths = neighbour_shares(engine, table, result.column_scaling, own)
        weighed = weigh_refits(engine, own, refits, measured=False, began=0, by_group=True)
        check_seed, deployed = (
            derive_seed(result.random_state, Stream.CHECKS),
            result.deployed_params,
        )
        check = check_consensus(engine, result.config, own, world_labels, deployed, check_seed)
        if (truth := result.truth) and truth.row_classes is not None:
            classes = Classes(truth.classes, truth.row_classes, truth.background)
            truth = compare_with_classes(engine, labels, classes, units.representatives)
    at_k = replace(
        result,
        labels=labels,
        strengths=strengths[units.owners],
        worlds=replace(weighed.spread(units.owners), seconds=worlds.seconds),
        consensus=replace(check, rows=units.rows[check.rows]),
        truth=truth,
        holdout=None,
        holdout_error="its test was of another level" if result.holdout else result.holdout_error,
    )
    return concluded(at_k)
