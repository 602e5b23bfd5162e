"""A panel, drawn with matplotlib."""

from typing import Any

import numpy as np

from starfold_gpu.plots.findings import Findings
from starfold_gpu.plots.panel import Panel
from starfold_gpu.plots.scene import Scene
from starfold_gpu.plots.style import FIELD_GREY, GREY, dot_area, labelled


def frame(ax: Any, scene: Scene, panel: Panel, title: str, of_chosen: str = "") -> Any:
    """The axes, and under them a note on the rows that they do not show."""
    ax = labelled(ax, title, panel.x.title, panel.y.title)
    ax.set(xlim=panel.x.limits, ylim=panel.y.limits)
    if panel.is_map:
        ax.set(xticks=[], yticks=[])
    for own, axis in (ax.xaxis, panel.x), (ax.yaxis, panel.y):
        if axis.column.period:
            own.set_major_formatter(axis.tick_label)
    if note := "\n".join(filter(None, (scene.thinning, panel.unseen, of_chosen))):
        below = {"xycoords": ax.xaxis.label, "xytext": (0, -3), "textcoords": "offset points"}
        ax.annotate(note, (0.5, 0), ha="center", va="top", size="x-small", color=GREY, **below)
    return ax


def scatter(ax: Any, points: np.ndarray, area: float, **colours: Any) -> Any:
    return ax.scatter(*points.T, s=area, linewidths=0, rasterized=True, **colours)


def _number(ax: Any, panel: Panel, findings: Findings) -> None:
    from matplotlib.patheffects import withStroke

    halo = [withStroke(linewidth=2.5, foreground="white")]
    style = {"textcoords": "offset points", "size": 8, "path_effects": halo}
    for finding, place in panel.place_numbers(findings.numbered()).items():
        ax.annotate(findings.number(finding), place, (4, 4), **style)


def draw_all(ax: Any, scene: Scene, panel: Panel, kind: str, title: str) -> Any:
    """Every group, or every clump, over the grey rows that are in none."""
    from matplotlib.colors import to_rgba_array

    ax, rows = frame(ax, scene, panel, title), scene.rows
    findings = scene.findings(kind, None if panel.is_map else panel)
    labels = findings.labels[rows]
    shades = to_rgba_array([findings.shade(finding) for finding in range(len(findings))])
    scatter(ax, panel.points(rows[labels < 0]), dot_area(len(rows)), color=FIELD_GREY)
    members = panel.points(rows[labels >= 0])
    scatter(ax, members, findings.member_area, c=shades[labels[labels >= 0]])
    _number(ax, panel, findings)
    return ax


def draw_one(ax: Any, scene: Scene, panel: Panel, findings: Findings, chosen: int) -> None:
    """One group or clump, over all other rows in grey."""
    own, rows = findings.labels == chosen, scene.rows
    unseen = panel.count_unseen(own)
    frame(ax, scene, panel, "", f"{unseen:,} of them in {findings.kind} {chosen}" * bool(unseen))
    scatter(ax, panel.points(rows[~own[rows]]), dot_area(len(rows)), color=FIELD_GREY)
    members = panel.points(findings.drawn_rows(chosen))
    scatter(ax, members, findings.chosen_area(chosen), color=findings.colour(chosen))
