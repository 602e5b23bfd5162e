"""`starfold-gpu predict`: label the rows of another file."""

from argparse import Namespace

from starfold_gpu.api.new_rows import predict
from starfold_gpu.atomic import replacing
from starfold_gpu.cli.main import Outcome
from starfold_gpu.errors import InputError
from starfold_gpu.results.catalogue import predicted_members
from starfold_gpu.results.storage import check_destination, load
from starfold_gpu.results.summary import marked
from starfold_gpu.tables.files import read_table
from starfold_gpu.tables.frames import as_frame
from starfold_gpu.tables.labels import as_labels, pick_column
from starfold_gpu.tables.writing import table_format, write_table


def execute(options: Namespace) -> Outcome:
    result, path = load(options.run), options.output or options.run / "predicted.fits"
    table_format(path)
    folder = check_destination(path.parent, options.overwrite, [path.name])
    if not (columns := options.columns or result.columns):
        raise InputError("this run's columns have no names: give the table's with --columns")
    named = [options.id] if options.id else []
    frame = as_frame(read_table(options.file, [*columns, *named], table=options.table, exact=named))
    ids = {name: as_labels(pick_column(frame, name, "--id"), "--id") for name in named}
    found = predict(result, frame, columns=columns, engine=options.engine, n_jobs=options.jobs)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / path.name) as staging:
        write_table(predicted_members(result, found, ids), staging)
    grouped, far, missing = (
        int(own.sum()) for own in (found.labels >= 0, found.far, found.missing)
    )
    counts = {"grouped": grouped, "far": far, "missing": missing}
    noise = len(found.labels) - sum(counts.values())
    text = (
        f"Verdict of the run: {result.verdict}. Of {len(found.labels):,} rows, {grouped:,} join "
        f"its {marked(result)}, {noise:,} are noise, {far:,} lie far from its table and "
        f"{missing:,} are incomplete.\nWrote {path}"
    )
    return Outcome(text, {"verdict": result.verdict, **counts, "noise": noise, "file": str(path)})
