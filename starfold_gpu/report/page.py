"""Fills in `page.html`, which leads with whatever is significant."""

import base64
import hashlib
import os
from importlib import resources
from pathlib import Path

import jinja2

from starfold_gpu.atomic import replacing
from starfold_gpu.plots.scene import Scene
from starfold_gpu.plots.style import shortened
from starfold_gpu.report.clumps import describe_clumps
from starfold_gpu.report.explorer import make_layers, script_data
from starfold_gpu.report.groups import describe_groups
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.result import Result
from starfold_gpu.results.summary import ANOTHER_QUESTION, clumps_lead
from starfold_gpu.results.words import row_notes


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def render(result: Result | ClumpResult, title: str) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["shortened"] = shortened
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    scene, script = Scene(result), _asset("explorer.js")
    run, found = scene.run, scene.clumps
    clumps_first = run is None or clumps_lead(run)
    layers = make_layers(scene, clumps_first)
    return pages.get_template("page.html").render(
        title=title,
        result=result,
        groups=run and describe_groups(run),
        clumps=found and describe_clumps(found),
        clumps_lead=clumps_first,
        row_notes=[] if run else row_notes(result),
        another_question=ANOTHER_QUESTION,
        scene=scene,
        layers={layer.kind: layer for layer in layers},
        data=script_data(scene, layers),
        style=_asset("page.css"),
        script=script,
        # The page's policy lets this one script run, and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def write_report(
    result: Result | ClumpResult,
    path: str | os.PathLike[str],
    *,
    title: str = "Starfold run",
    overwrite: bool = False,
) -> Path:
    """Write a result's report as one HTML file, which works offline and stays under 10 MB.

    Choosing a group or a clump in the page lights it up in every panel, and the level can be
    changed.

    Parameters
    ----------
    result : Result or ClumpResult
        What `recover`, `find_clumps` or `load` gave.
    path : str or path-like
        The file. Its folder is made if need be.
    title : str, default "Starfold run"
        The page's heading.
    overwrite : bool, default False
        Replace a file that is there. Otherwise that raises `FileExistsError`.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> page = starfold.write_report(result, "report.html", title="Three blobs")
    >>> "Three blobs" in page.read_text("utf-8")
    True
    """
    file = Path(path).expanduser()
    if file.exists() and not overwrite:
        raise FileExistsError(
            f"{file} exists. Replace it with overwrite=True (--overwrite in the command)."
        )
    page = render(result, title)
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as staging:
        staging.write_text(page, "utf-8")
    return file
