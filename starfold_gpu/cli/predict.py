"""`starfold-gpu predict`: label the rows of another file."""

from argparse import Namespace

from starfold_gpu.api.new_rows import predict
from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.products import (
    PREDICTED,
    check_output,
    load_groups,
    product_names,
    writing_output,
)
from starfold_gpu.cli.reading import read_input
from starfold_gpu.errors import InputError
from starfold_gpu.results.catalogue import predicted_members
from starfold_gpu.results.summary import marked
from starfold_gpu.tables.frames import as_frame
from starfold_gpu.tables.labels import as_labels, pick_column
from starfold_gpu.tables.writing import table_format, write_table


def execute(options: Namespace) -> Outcome:
    result, path = load_groups(options.run, "predict"), options.output or options.run / PREDICTED
    table_format(path)
    if path.name in product_names() and path.parent.resolve() == options.run.resolve():
        raise InputError(f"{path} is the name of one of the run's own tables: choose another")
    chosen = options.output is not None
    check_output(path, options.run, [options.file], named=chosen, overwrite=options.overwrite)
    if not (columns := options.columns or result.columns):
        raise InputError("this run's columns have no names: give the table's with --columns")
    named = [options.id] if options.id else []
    expressions = options.columns or result.expressions
    frame = as_frame(read_input(options, [*columns, *named], named, expressions=expressions))
    ids = {name: as_labels(pick_column(frame, name, "--id"), "--id") for name in named}
    found = predict(result, frame, columns=columns, engine=options.engine, n_jobs=options.jobs)
    with writing_output(path, options.run) as staging:
        write_table(predicted_members(result, found, ids), staging)
    grouped, far, missing = (
        int(own.sum()) for own in (found.labels >= 0, found.far, found.missing)
    )
    counts = {"grouped": grouped, "far": far, "missing": missing}
    noise = len(found.labels) - sum(counts.values())
    text = (
        f"Verdict on the groups: {result.verdict}. Of {len(found.labels):,} rows, {grouped:,} join "
        f"the {marked(result)}, {noise:,} are noise, {far:,} lie far from the table and "
        f"{missing:,} are incomplete.\nWrote {path}"
    )
    return Outcome(text, {"verdict": result.verdict, **counts, "noise": noise, "file": str(path)})
