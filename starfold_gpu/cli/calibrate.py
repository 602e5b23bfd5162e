"""`starfold-gpu calibrate`: add the calibration test to a saved run."""

from argparse import Namespace
from dataclasses import replace

from starfold_gpu.api.null_test import null_test, search_config, with_calibration
from starfold_gpu.cli.fitting import means_of, tell_of
from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.products import load_groups, own_products, store
from starfold_gpu.method.execution.cache import discard_checkpoint, is_checkpoint
from starfold_gpu.results.storage import check_destination

CHECKPOINT = "calibration-checkpoint"


def execute(options: Namespace) -> Outcome:
    result = load_groups(options.run, "calibrate")
    folder = check_destination(options.run, overwrite=True)
    checkpoint, config = folder / CHECKPOINT, search_config(result)
    if result.null.families and not (options.overwrite or is_checkpoint(checkpoint)):
        raise FileExistsError(
            f"{folder} is calibrated already. Replace that test with --overwrite."
        )
    if options.copies is not None:
        config = replace(config, n_null_max=options.copies)
    with means_of(options) as means:
        null = null_test(
            None, result, config=config, families=options.families, checkpoint=checkpoint, **means
        )
    calibrated = with_calibration(result, null, config)
    stored = store(calibrated, folder, own_products(result, folder), new_run=False)
    discard_checkpoint(checkpoint)
    return tell_of(calibrated, folder, stored)
