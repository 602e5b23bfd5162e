"""`starfold-gpu report`: the report of a saved run."""

from argparse import Namespace

from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.products import REPORT, check_output, writing_output
from starfold_gpu.report.page import write_report
from starfold_gpu.results.panels import with_panels
from starfold_gpu.results.storage import load


def execute(options: Namespace) -> Outcome:
    result, path = (
        with_panels(load(options.run), options.plot),
        options.output or options.run / REPORT,
    )
    named = options.output is not None
    # A run's own report is made from the run alone, so writing it again loses nothing.
    check_output(path, options.run, [], named=named, overwrite=options.overwrite or not named)
    with writing_output(path, options.run) as staging:
        write_report(result, staging, title=options.run.resolve().name)
    return Outcome(f"Wrote {path}", {"report": str(path)})
