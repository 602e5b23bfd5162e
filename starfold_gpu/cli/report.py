"""`starfold-gpu report`: the report of a saved run."""

from argparse import Namespace

from starfold_gpu.cli.folder import REPORT
from starfold_gpu.cli.main import Outcome
from starfold_gpu.report.page import write_report
from starfold_gpu.results.storage import load


def execute(options: Namespace) -> Outcome:
    # A run's own report is made from the run alone, so writing it again loses nothing.
    overwrite, title = options.overwrite or not options.output, options.run.resolve().name
    path = write_report(
        load(options.run), options.output or options.run / REPORT, title=title, overwrite=overwrite
    )
    return Outcome(f"Wrote {path}", {"report": str(path)})
