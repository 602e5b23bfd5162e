"""Figures with a point for each row."""

from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.plots.panel import Panel
from starfold_gpu.plots.points import draw_all, frame, scatter
from starfold_gpu.plots.scene import CLUMP, GROUP, Scene
from starfold_gpu.plots.style import FIELD_GREY, dot_area
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.clumps.summary import outcome
from starfold_gpu.results.result import Result
from starfold_gpu.results.summary import marked


def _map(scene: Scene) -> Panel:
    if scene.map is None:
        raise InputError("this run has no map: the CPU Starfold saves no layout")
    return scene.map


def map_by_group(result: Result, ax: Any = None) -> Any:
    """Plot the 2-D layout by group. Noise is grey, and a group that is not significant is pale.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from starfold_gpu import plots
    >>> plots.map_by_group(result).figure.savefig("map.png")
    """
    scene = Scene(result)
    return draw_all(ax, scene, _map(scene), GROUP, f"Map of the {marked(result)}")


def map_by_support(result: Result, ax: Any = None) -> Any:
    """Plot the 2-D layout, coloured by each row's support for its own group.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from starfold_gpu import plots
    >>> plots.map_by_support(result).figure.savefig("support.png")
    """
    scene = Scene(result)
    ax = frame(ax, scene, panel := _map(scene), f"Rows' support for their {marked(result)}")
    points, support = panel.points(scene.rows), result.worlds.own_support[scene.rows]
    known, area = ~np.isnan(support), dot_area(len(points))
    scatter(ax, points[~known], area, color=FIELD_GREY)
    shades = scatter(ax, points[known], area, c=support[known], cmap="viridis_r", vmin=0, vmax=1)
    ax.figure.colorbar(shades, ax=ax, label="support")
    return ax


def groups_in_columns(
    result: Result, ax: Any = None, x: str | int | None = None, y: str | int | None = None
) -> Any:
    """Plot the groups in two of the table's columns.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.
    x, y : str or int, optional
        Each axis's column: a fitted or carried one's name, or a place among the fitted ones. By
        default, the two that separate the groups best.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from starfold_gpu import plots
    >>> plots.groups_in_columns(result, x=0, y="x2").get_ylabel()
    'x2'
    """
    scene = Scene(result)
    return draw_all(ax, scene, scene.panel(GROUP, x, y), GROUP, marked(result).capitalize())


def clumps_in_columns(
    result: ClumpResult | Result,
    ax: Any = None,
    x: str | int | None = None,
    y: str | int | None = None,
) -> Any:
    """Plot the clumps against a grey field, in two of the table's columns.

    Parameters
    ----------
    result : ClumpResult or Result
        What `find_clumps` gave, or a run that has `clumps`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.
    x, y : str or int, optional
        Each axis's column: a searched or carried one's name, or a place among the searched ones. By
        default, the two that separate the clumps best.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    With what `find_clumps` has ``found``:

    >>> from starfold_gpu import plots
    >>> plots.clumps_in_columns(found, x=0, y="x2").get_ylabel()
    'x2'
    """
    scene = Scene(result)
    if scene.clumps is None:
        raise InputError("this run made no search for clumps: use find_clumps")
    return draw_all(ax, scene, scene.panel(CLUMP, x, y), CLUMP, outcome(scene.clumps).capitalize())
