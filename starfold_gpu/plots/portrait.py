"""One group or clump in all of the report's panels, for a paper."""

import math
from typing import Any

import starfold_gpu.checks as checks
from starfold_gpu.errors import InputError
from starfold_gpu.plots.points import draw_one
from starfold_gpu.plots.scene import CLUMP, GROUP, Scene
from starfold_gpu.plots.style import AS_TEXT
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.result import Result

MOST_ACROSS = 3
PANEL_INCHES = 3.4


def _which(scene: Scene, group: int | None, clump: int | None) -> tuple[str, int]:
    if (group is None) == (clump is None):
        raise InputError("give the number of either a group or a clump")
    kind = GROUP if clump is None and scene.run else CLUMP
    if kind not in scene.labels or not (count := scene.labels[kind].max() + 1):
        raise InputError(f"this result has no {kind}s")
    return kind, checks.integer(kind, clump if group is None else group, 0, count - 1)


def group(
    result: Result | ClumpResult,
    group: int | None = None,
    *,
    clump: int | None = None,
    figure: Any = None,
) -> Any:
    """Plot one group or clump against all other rows in grey, in the panels of the report.

    They are the map, the result's own `panels`, and the pairs of columns that separate the findings
    best. Under each is the number of rows that it does not show.

    Parameters
    ----------
    result : Result or ClumpResult
        What `recover`, `find_clumps` or `load` gave.
    group : int, optional
        The group's number or, for a `ClumpResult`, the clump's.
    clump : int, optional
        A clump's number, in place of `group`.
    figure : matplotlib.figure.Figure, optional
        An empty figure to draw in; by default a new one of pyplot's.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, with an axes for each panel.

    Raises
    ------
    ValueError
        If there is no such group or clump, or the result stores nothing to draw.

    Examples
    --------
    >>> from starfold_gpu import plots
    >>> plots.group(result, 0).savefig("group0.pdf", dpi=300)
    >>> len(plots.group(found, clump=0).axes)
    3
    """
    scene = Scene(result)
    kind, chosen = _which(scene, group, clump)
    if not (panels := scene.panels):
        raise InputError("this run stores neither its table nor a map")
    down = math.ceil(len(panels) / MOST_ACROSS)
    across = math.ceil(len(panels) / down)
    if figure is None:
        from matplotlib import pyplot

        inches = PANEL_INCHES * across, PANEL_INCHES * down
        figure = pyplot.figure(figsize=inches, layout="constrained")
    findings = scene.findings(kind)
    for place, panel in enumerate(panels, 1):
        draw_one(figure.add_subplot(down, across, place), scene, panel, findings, chosen)
    size = f"{(findings.labels == chosen).sum():,} rows"
    doubt = ", not significant" if findings.doubtful[chosen] else ""
    figure.suptitle(f"{kind.capitalize()} {chosen}: {size}{doubt}", **AS_TEXT)
    return figure
