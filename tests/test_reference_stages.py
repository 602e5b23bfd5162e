"""Each deterministic stage against the CPU Starfold's own outputs."""

import dataclasses
from types import SimpleNamespace

import numpy as np

import starfold_gpu as starfold
from starfold_gpu.fitting.hdbscan.cuts import Cuts
from starfold_gpu.fitting.neighbours.exact import find_nearest
from starfold_gpu.fitting.neighbours.graph import add_incoming_edges, empty_graphs
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.primitives.kdtree import build_trees
from starfold_gpu.fitting.primitives.scaling import fit_scalers, scale, subsets_of
from starfold_gpu.method.ensemble.consensus_check import check_consensus, consensus_distances
from starfold_gpu.method.ensemble.evidence import weigh_refits
from starfold_gpu.method.ensemble.refits import (
    Refit,
    cluster_medians,
    draw_world,
    gaussian_errors,
    run_refits,
)
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.fingerprint import fingerprint
from starfold_gpu.method.nulls import copies
from starfold_gpu.method.nulls.significance import monte_carlo_p
from starfold_gpu.method.scoring.agreement import compare
from starfold_gpu.method.scoring.modularity import modularities
from starfold_gpu.method.scoring.plans import make_plan
from starfold_gpu.method.scoring.score import combine
from starfold_gpu.method.scoring.scorer import Labelled, score_cuts
from starfold_gpu.method.seeds import derive_seed
from starfold_gpu.method.space import design
from starfold_gpu.method.validation import calibration
from tests.helpers import assert_close, reference_cases, whole
from tests.probes import adjacency, split_keys, votes

METHODS = ("eom", "leaf")


def consecutive(labels):
    """Our fits number their groups without gaps; some reference inputs do not."""
    ranks = np.searchsorted(np.unique(labels[labels >= 0]), labels)
    return np.where(labels >= 0, ranks, labels).astype(np.int32)


def test_seeds():
    (case,) = reference_cases("seed")
    assert [derive_seed(*ids[ids >= 0]) for ids in case.in_ids] == case.out_seed.tolist()


def test_plans():
    for case in reference_cases("plan"):
        plan = make_plan(case.in_n, case.in_n_resamples, case.in_fraction, case.in_seed)
        assert np.array_equal(plan.indices, case.out_indices)
        assert plan.seeds == tuple(case.out_seeds)


def test_refit_draws(cpu):
    (case,) = reference_cases("draw")
    run = Run(Executor(Worker(cpu, case.in_x)), starfold.Config(n_worlds=2), case.in_seed)
    for world in (0, 1):
        size = round(case.in_fraction * len(case.in_x))
        subset, rows = draw_world(run, world, size, gaussian_errors(case.in_x_err))
        assert np.array_equal(rows, case.out_rows[world])
        assert np.array_equal(run.executor.worker.tables.on_host(subset.table), case.out_x[world])
    refits = run_refits(run, starfold.Params(), size, None)[:2]
    assert [refit.seed for refit in refits] == case.out_seeds[:2].tolist()
    assert np.array_equal([refit.rows for refit in refits], case.out_rows[:2])


def test_scaling(engine):
    (case,) = reference_cases("scale")
    subsets = whole(engine, case.in_x)
    for scaling in ("standard", "robust"):
        scaled = engine.download(scale(engine, subsets, fit_scalers(engine, subsets, scaling)))
        assert_close(scaled[0], getattr(case, f"out_{scaling}"), "float32")
    assert fingerprint(case.in_x) == case.out_fingerprint


def test_vote(engine):
    for case in reference_cases("vote"):
        assert np.array_equal(votes(engine, case.in_labels, case.in_neighbours), case.out_labels)


def test_transfer(engine):
    for case in reference_cases("transfer"):
        both, fitted = np.vstack([case.in_x_fit, case.in_x_query]), len(case.in_x_fit)
        own, others = (engine.upload([r], "i4") for r in np.split(np.arange(len(both)), [fitted]))
        subsets = whole(engine, both)._replace(rows=own)
        prepared = prepare(engine, subsets, GraphSpec(case.in_scaling, 15, 2), others)
        voters = engine.download(prepared.voters)[0]
        assert np.array_equal(split_keys(voters)[1], case.out_neighbours), case.name
        assert np.array_equal(votes(engine, case.in_labels, voters), case.out_labels), case.name


def test_agreement_and_coverage(engine):
    for case in reference_cases("pair"):
        (found,) = compare(engine, case.in_a[None], case.in_b)
        assert_close(found, (case.out_agreement, case.out_coverage), "float64")


def test_neighbours_graph_and_modularity(engine):
    for case in reference_cases("graph"):
        rows, points = len(case.in_x_scaled), engine.upload(case.in_x_scaled[None], "f4")
        graphs = empty_graphs(engine, 1, rows, case.in_k - 1)
        if case.in_k > 1:
            find_nearest(engine, build_trees(engine, points), points, graphs.outgoing, own=True)
        squared, others = split_keys(engine.download(graphs.outgoing)[0])
        assert_close(np.sqrt(squared), case.out_knn_distances[:, 1:], "float32")
        if case.name == "duplicates":  # equal distances come in any order there
            others = case.out_knn_indices[:, 1:]
            assert (others != np.arange(rows)[:, None]).all()
            graphs = empty_graphs(engine, 1, rows, 15)
            bits = squared[:, :15].view(np.int32).astype(np.int64)
            engine.copy(
                graphs.outgoing, engine.upload([np.sort(bits << 32 | others[:, :15])], "i8")
            )
        else:
            assert np.array_equal(others, case.out_knn_indices[:, 1:])
        add_incoming_edges(engine, graphs)
        joined = adjacency(engine, graphs, min(15, case.in_k - 1))
        assert np.array_equal(np.nonzero(joined)[1], case.out_indices), case.name
        assert np.array_equal(joined.sum(axis=1), np.diff(case.out_indptr)), case.name
        labels = engine.upload([consecutive(own) for own in case.in_labels], "i4")
        sources = engine.upload([0] * labels.shape[0], "i4")
        found = modularities(engine, graphs, sources, labels, rows)
        assert_close(found, case.out_modularity, "float64")


def test_combining():
    (case,) = reference_cases("combine")
    assert_close([combine(*lanes) for lanes in case.in_lanes], case.out_score, "float64")


def test_whole_score(engine):
    for case in reference_cases("score"):
        subsets = subsets_of(engine, engine.upload(case.in_x[None], "f8"), case.in_indices)
        held_out = [np.delete(np.arange(len(case.in_x)), rows) for rows in case.in_indices]
        spec = GraphSpec(case.in_scaling, 15, 2)
        prepared = prepare(engine, subsets, spec, engine.upload(held_out, "i4"))
        fits = list(map(Cuts.of, case.in_labels))
        score, leading = (
            score_cuts(engine, prepared, [Labelled(range(n), fits[:n])])[0][0] for n in (3, 2)
        )
        assert leading == score.leading
        found = {
            "leading_pair_score": leading.value,
            "pair_scores": score.pair_values,
            "score": score.value,
            "stability": score.agreement,
            "coverage": score.coverage,
            "modularity": score.modularity,
            "pair_agreement": score.agreements,
            "pair_coverage": score.coverages,
            "fit_counts": score.fit_counts,
            "fit_noise": score.fit_noise,
        }
        for name, value in found.items():
            assert_close(value, getattr(case, f"out_{name}"), "float64")


def test_design():
    for case in reference_cases("design"):
        kinds = (int, float, int, int, float)
        bounds = [
            None if np.isnan(pair[0]) else tuple(map(kind, pair))
            for kind, pair in zip(kinds, case.in_bounds, strict=True)
        ]
        if case.name == "n1e6":  # our default ceiling on the size is higher there
            assert starfold.Space().axes(case.in_n, case.in_m)["min_cluster_size"].high == 50_000
            bounds[3] = (5, 1023)
        space = starfold.Space(*bounds, tuple(case.in_methods))
        axes = space.axes(case.in_n, case.in_m)
        assert_close([axis[:2] for axis in axes.values()], case.out_bounds, "float64")
        trials = design(axes, space.selection_method, case.in_n_explore, case.in_seed)
        rows = [dataclasses.astuple(params) for _, params in trials]
        found = [(*row[:5], METHODS.index(row[5])) for row in rows]
        assert_close(found, [case.out_trial0, *case.out_params], "float64")


def test_moving_a_setting():
    (case,) = reference_cases("rescale")
    for (size, samples, *rows), expected in zip(case.in_rows, case.out_rows, strict=True):
        moved = starfold.Params(min_cluster_size=size, min_samples=samples).moved(*rows)
        assert [moved.min_cluster_size, moved.min_samples] == expected.tolist()


def test_copula_fit(cpu):
    for case in reference_cases("copula"):
        scores = np.column_stack(list(map(copies.normal_scores, case.in_x.T)))
        covariance, shrinkage = copies.ledoit_wolf(scores)
        assert_close(scores, case.out_normal_scores, "float64")
        assert_close(shrinkage, case.out_shrinkage, "float64")
        assert_close(covariance, case.out_covariance, "float64")
        assert_close(copies.copula_correlation(cpu, case.in_x), case.out_correlation, "float64")


def test_refit_evidence(engine):
    for case in reference_cases("worlds"):
        refits = []
        for own in case.in_world_labels:
            rows = np.flatnonzero(own != -2)
            labels = consecutive(own[rows])
            refits.append(Refit(rows, labels, cluster_medians(case.in_x[rows], labels), 0, ""))
        found = weigh_refits(engine, consecutive(case.in_labels), refits, measured=False, began=0)
        for name in (key.removeprefix("out_") for key in vars(case) if key.startswith("out_")):
            value, expected = getattr(found, name), getattr(case, f"out_{name}")
            if isinstance(value, np.ndarray):
                assert value.dtype == expected.dtype
            assert_close(value, expected, "float64" if "property" in name else "float32")


def test_consensus(engine):
    for case in reference_cases("consensus"):
        config = SimpleNamespace(
            consensus_budget_bytes=case.in_budget_bytes, consensus_check_rows=case.in_check_rows
        )
        size = case.in_min_cluster_size
        params = starfold.Params(
            min_cluster_size=size, min_samples=1, selection_method=case.in_method
        )
        found = check_consensus(
            engine, config, case.in_labels, case.in_world_labels, params, case.in_seed
        )
        for name in ("rows", "subsampled", "n_rows", "bytes_used"):
            assert np.array_equal(getattr(found, name), getattr(case, f"out_{name}"))
        for name in ("within_association", "between_association", "contrast"):
            assert_close(getattr(found, name), getattr(case, f"out_{name}"), "float32")
        distances = consensus_distances(engine, case.in_world_labels[:, found.rows])
        assert_close(engine.download(distances)[:, : found.n_rows], case.out_distance, "float32")
        if case.name in ("perfect", "worlds_all_noise", "size_above_rows"):  # ties cannot matter
            assert found.agreement == case.out_agreement


def test_p_values():
    (case,) = reference_cases("pvalue")
    assert_close([monte_carlo_p(*row) for row in case.in_rows], case.out_p, "float64")
    intervals = [calibration.clopper_pearson(*row) for row in case.in_rows]
    assert_close(intervals, case.out_interval, "float64")


def test_the_sequential_rule():
    for case in reference_cases("nulltest"):
        config = starfold.Config(null_families=copies.FAMILIES[: len(case.in_values)])

        def measure(family, numbers, values=case.in_values):
            return [float(values[family, number - 1]) for number in numbers]

        found = calibration.weigh_copies(config, case.in_observed, measure)
        assert (found.skipped_reason or "") == case.out_skipped_reason
        for name in (key.removeprefix("out_") for key in vars(case) if key.startswith("out_")):
            if name != "skipped_reason":
                pair = getattr(found, name), getattr(case, f"out_{name}")
                assert_close(*(np.ravel(side).astype(float) for side in pair), "float64")
