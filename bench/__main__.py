"""Our engines beside their peers, in one run, on the same rows and settings."""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import starfold_gpu as starfold
from bench import contenders
from bench.measure import SMALL, fresh_process
from bench.peers import STACKS
from bench.record import RESULTS, record
from bench.synthetic import survey
from bench.tables import Table, load_table
from starfold_gpu.engines import diagnosis
from starfold_gpu.tables.kept import keep_rows

TABLES = ("digits", "apogee", "pendigits", "landsat", "dry_bean", "sdss_20k")
ENGINES = ("cpu", "cupy", "cuml")
PUBLISHED = starfold.Config(second_look=False)  # the peers make no consensus, and seek no clumps
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def _options(argv):
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", default=TABLES, help=f"any of {', '.join(TABLES)}; all by default")
    add("--file", type=Path, help="your own table, in their place")
    add("--columns", type=lambda text: text.split(","), help="of that file")
    add("--truth", help="its column of known classes")
    add("--peers", nargs="*", choices=STACKS, default=STACKS)
    add("--fits", type=int, default=12, help="of our run's fits, for the peers to make")
    add("--repeats", type=int, default=3)
    add("--jobs", type=int, default=1, help="threads of our cpu engine")
    add("--quick", action="store_true", help="a small table and budget, to see that this works")
    add("--output", type=Path, default=RESULTS)
    return parser.parse_args(argv)


def _tables(options) -> dict[str, Table]:
    if options.file:
        whole = starfold.read_table(options.file)
        kept = keep_rows(whole, columns=options.columns, not_fitted=[options.truth])
        classes = options.truth and np.asarray(whole[options.truth])[kept.rows]
        return {options.file.stem: Table(kept.matrix, classes)}
    if options.quick:
        return {"generated": survey(300, 4, 3)}
    return {name: load_table(name) for name in options.tables}


def _compare(table: Table, processes: dict, options) -> dict[str, dict]:
    config, sampled, repeats = (
        (SMALL, 2, 1) if options.quick else (PUBLISHED, options.fits, options.repeats)
    )
    rows, cases = {}, None
    for name, process in processes.items():
        if name in ENGINES:
            threads = options.jobs if name == "cpu" else None
            run = table, config, name, threads, repeats, sampled
            row, own_cases = process.submit(contenders.time_our_run, *run).result()
            cases = cases or own_cases
            with fresh_process() as judge:  # its imports would count against the next run's memory
                rows[name] = (
                    row | judge.submit(contenders.judge_our_fits, table, cases, name).result()
                )
        else:
            rows[name] = process.submit(contenders.time_peer, table, cases, name, repeats).result()
    return rows


def _ratio(rows: dict, name: str) -> float:
    return rows[name]["seconds_per_fit"][0] / rows["cpu"]["seconds_per_fit"][0]


def as_markdown(found: dict, absent: dict) -> str:
    lines = [
        "| Table | Contender | Seconds a fit (range) | Times cpu's | Peak MB | Trust | Recovery |",
        "|---" * 7 + "|",
    ]
    for table, rows in found.items():
        for name, row in rows.items():
            seconds = "{:.3g} ({:.3g} to {:.3g})".format(*row["seconds_per_fit"])
            recovery = "" if row["recovery"] is None else f"{row['recovery']:.3f}"
            numbers = (
                f"{_ratio(rows, name):.1f} | {row['peak_mb']:.0f} | {row['trustworthiness']:.4f}"
            )
            lines.append(f"| {table} | {name} | {seconds} | {numbers} | {recovery} |")
    for name in list(rows)[1:]:
        mean = geometric_mean(_ratio(own, name) for own in found.values())
        lines.append(f"| geometric mean | {name} | | {mean:.1f} | | | |")
    return "\n".join(
        [*lines, "", *(f"- {name} did not run: {why}" for name, why in absent.items())]
    )


def plot(found: dict, path: Path) -> None:
    from matplotlib.figure import Figure

    from starfold_gpu.plots.style import PALETTE, labelled

    figure = Figure((7, 1.2 + 0.4 * len(found)), layout="constrained")
    ax = labelled(figure.subplots(), "", "seconds a fit", "")
    for name, colour in zip(next(iter(found.values())), PALETTE, strict=False):
        seconds = [rows[name]["seconds_per_fit"][0] for rows in found.values()]
        ax.scatter(seconds, range(len(found)), color=colour, label=name)
    ax.set_yticks(range(len(found)), found, parse_math=False)
    ax.set(xscale="log", ylim=(len(found) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=130)


def main(argv: list[str] | None = None) -> None:
    options, cuml = _options(argv), diagnosis.cuml_problem()
    problems = {"cupy": diagnosis.cupy_problem(), "cuml": cuml, "cuml-loop": cuml}
    absent = {name: problem.cause for name, problem in problems.items() if problem}
    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
    found = {}
    with ExitStack() as stack:
        names = [name for name in (*ENGINES, *options.peers) if name not in absent]
        processes = {name: stack.enter_context(fresh_process()) for name in names}
        for name, table in _tables(options).items():
            found[name] = _compare(table, processes, options)
            record("compare", {"tables": found, "absent": absent}, options.output)
            (options.output / "compare.md").write_text(text := as_markdown(found, absent))
    plot(found, options.output / "compare.png")
    print(text)


if __name__ == "__main__":
    main()
