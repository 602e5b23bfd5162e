"""Our engines beside their peers, in one run, on the same rows and settings."""

import argparse
import os
from collections.abc import Callable
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np

import starfold_gpu as starfold
from bench import contenders
from bench.measure import ONE_THREAD, SMALL, fresh_process
from bench.peers import STACKS, missing_package
from bench.record import RESULTS, markdown_table, record, record_text
from bench.synthetic import survey
from bench.tables import TIMED, Table, load_table
from starfold_gpu.engines import diagnosis
from starfold_gpu.tables.kept import keep_rows

ENGINES = ("cpu", "cupy", "cuml")
PUBLISHED = starfold.Config(second_look=False)  # the peers make no consensus, and seek no clumps


def _options(argv):
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", default=TIMED, help=f"any of {', '.join(TIMED)}; all by default")
    add("--file", type=Path, help="your own table, in their place")
    add("--columns", type=lambda text: text.split(","), help="of that file")
    add("--truth", help="its column of known classes")
    add("--peers", nargs="*", choices=STACKS, default=STACKS)
    add("--fits", type=int, default=8, help="of our run's fits, for the peers to make")
    add("--repeats", type=int, default=1, help="of each timing, whose median counts")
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


def _seconds(row: dict) -> float:
    return row["seconds_per_fit"][0]


def _by_contender(figures: dict[str, dict], average: Callable, digits: str = "") -> str:
    """Tables down, contenders across, and the mean of the tables that have the figure."""
    rows = {table: own for table, own in figures.items() if None not in own.values()}
    names = next(iter(rows.values()), ())
    rows[average.__name__.replace("_", " ")] = {
        name: average(own[name] for own in rows.values()) for name in names
    }
    return markdown_table(
        {"Table": table} | {name: format(x, digits) if digits else x for name, x in own.items()}
        for table, own in rows.items()
    )


def sections(found: dict, absent: dict) -> dict[str, str]:
    def each(figure: Callable[[dict], float | None]) -> dict[str, dict]:
        return {t: {name: figure(row) for name, row in rows.items()} for t, rows in found.items()}

    seconds = each(_seconds)
    ratios = {
        table: {name: value / own["cpu"] for name, value in own.items() if name != "cpu"}
        for table, own in seconds.items()
    }
    return {
        "Seconds a fit": _by_contender(seconds, geometric_mean),
        "Times those of cpu": _by_contender(ratios, geometric_mean),
        "Trustworthiness": _by_contender(each(itemgetter("trustworthiness")), mean, ".4f"),
        "Recovery": _by_contender(each(itemgetter("recovery")), mean, ".3f"),
        "Peak MB": _by_contender(each(itemgetter("peak_mb")), mean),
        "Not run": "\n".join(f"- {name}: {why}" for name, why in absent.items()),
    }


def plot(found: dict, path: Path) -> None:
    from matplotlib.figure import Figure

    from starfold_gpu.plots.style import PALETTE, labelled

    figure = Figure((7, 1.2 + 0.4 * len(found)), layout="constrained")
    ax = labelled(figure.subplots(), "", "seconds a fit", "")
    for name, colour in zip(next(iter(found.values())), PALETTE, strict=False):
        seconds = [_seconds(rows[name]) for rows in found.values()]
        ax.scatter(seconds, range(len(found)), color=colour, label=name)
    ax.set_yticks(range(len(found)), found, parse_math=False)
    ax.set(xscale="log", ylim=(len(found) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=130)


def main(argv: list[str] | None = None) -> None:
    options, cuml = _options(argv), diagnosis.cuml_problem()
    problems = {"cupy": diagnosis.cupy_problem(), "cuml": cuml, "cuml-loop": cuml}
    absent = {name: problem.cause for name, problem in problems.items() if problem}
    for peer in options.peers:
        if package := missing_package(peer):
            absent[peer] = f"{package} is not installed"
    os.environ.update(ONE_THREAD)
    found = {}
    with ExitStack() as stack:
        names = [name for name in (*ENGINES, *options.peers) if name not in absent]
        processes = {name: stack.enter_context(fresh_process()) for name in names}
        for name, table in _tables(options).items():
            found[name] = _compare(table, processes, options)
            record("compare", {"tables": found, "absent": absent}, options.output)
            text = record_text("compare", sections(found, absent), options.output)
    plot(found, options.output / "compare.png")
    print(text)


if __name__ == "__main__":
    main()
