"""What `explorer.html` is filled in with, and the data that `explorer.js` draws."""

import base64
import html
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from starfold_gpu.plots.findings import Findings
from starfold_gpu.plots.panel import Panel
from starfold_gpu.plots.scene import CLUMP, GROUP, Scene
from starfold_gpu.plots.style import FIELD_GREY, PALETTE, dot_area, pale, shortened
from starfold_gpu.report import entries
from starfold_gpu.report.entries import Entry
from starfold_gpu.report.levels import levels, offered_levels
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.result import Result
from starfold_gpu.results.source import Source

MOST_LISTED = 1000  # findings of a level
LIST_BYTES = 850_000  # of the table rows of those
ROW_BYTES = 550  # of one finding's, without the names of columns
LISTED_COLUMNS = 6
FULL_SCALE, OUT_OF_VIEW = 65_534, 65_535  # of a 16-bit coordinate
PIXELS_PER_POINT = 1.3
MOST_ID_BYTES = 1_500_000


class Row(NamedTuple):
    """`number` and `colour` are for a reader with no script, who sees the result's own level."""

    entry: Entry
    number: int | None
    colour: str


@dataclass
class Layer:
    """The groups or the clumps. A *node* is one of them, whatever its number at a level."""

    kind: str
    parts: np.ndarray  # by kept row; a level joins them into findings
    headings: entries.Headings
    columns: list[int]
    rows: dict[int, Row] = field(default_factory=dict)  # by node
    drawing: dict[int, dict[str, Any]] = field(default_factory=dict)  # by node
    levels: dict[int, dict[str, Any]] = field(default_factory=dict)  # by count; its own is first

    @property
    def own_count(self) -> int:
        return next(iter(self.levels))

    @property
    def own_level(self) -> int:
        return sorted(self.levels).index(self.own_count)


def _packed(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _radius(area: float) -> float:
    return round(PIXELS_PER_POINT * math.sqrt(area) / 2, 2)


def _places(panel: Panel, rows: np.ndarray) -> str:
    scaled = np.rint(FULL_SCALE * panel.shares(panel.points(rows)).clip(0, 1))
    return _packed(np.where(panel.in_view[rows, None], scaled, OUT_OF_VIEW), "<u2")


def _numbers(panel: Panel, findings: Findings, members: dict[int, np.ndarray]) -> list[list[Any]]:
    return [
        [findings.number(finding), *panel.shares(place[None])[0].round(4).tolist()]
        for finding, place in panel.place_numbers(members).items()
    ]


def _level(
    scene: Scene, findings: Findings, owners: np.ndarray, nodes: np.ndarray, listed: list[int]
) -> dict[str, Any]:
    count, numbered = len(findings), findings.numbered()
    unlisted = f"{count - len(listed):,} more {findings.kind}s are drawn, but not listed."
    return {
        "name": f"{count:,} {findings.kind}{'s' * (count != 1)}",
        "owners": owners.tolist(),
        "nodes": nodes.tolist(),
        "colours": findings.colours.tolist(),
        "shades": (findings.colours + len(PALETTE) * findings.doubtful).tolist(),
        "radius": _radius(findings.member_area),
        "numbers": [_numbers(panel, findings, numbered) for panel in scene.panels],
        "listed": listed,
        "unlisted": unlisted if len(listed) < count else "",
    }


def _most_listed(result: Source) -> int:
    """Fewer where long names would make the page too large."""
    names = (*result.column_names, *(own.name for own in result.carried_columns))
    longest = max(len(html.escape(shortened(name)).encode()) for name in names)
    return min(MOST_LISTED, LIST_BYTES // (ROW_BYTES + entries.MOST_NAMES * longest))


def _members(findings: Findings, wanted: list[int]) -> dict[int, np.ndarray]:
    return {finding: np.flatnonzero(findings.labels == finding) for finding in wanted}


def _drawing(scene: Scene, findings: Findings, finding: int, rows: np.ndarray) -> dict[str, Any]:
    return {
        "radius": _radius(findings.chosen_area(finding)),
        "unseen": [panel.count_unseen(rows) for panel in scene.panels],
    }


def _group_layer(scene: Scene, run: Result) -> Layer:
    columns = sorted(scene.telling_columns(GROUP)[:LISTED_COLUMNS])
    parts = run.labels if run.parts is None else run.parts
    layer = Layer(GROUP, parts, entries.group_headings(run), columns)
    most = elsewhere = _most_listed(run)
    if run.hierarchy and run.hierarchy.n_parts > most:
        # The other levels have too many groups between them, and share one list's room.
        elsewhere //= len(offered_levels(run, run.hierarchy))
    for level in levels(scene, run):
        findings, owners, nodes = level.findings, level.owners, level.nodes
        listed = findings.ranked[: most if level.is_own else elsewhere]
        new = _members(findings, [group for group in listed if nodes[group] not in layer.rows])
        described = entries.group_entries(level, new, columns)
        for (group, rows), entry in zip(new.items(), described, strict=True):
            node = int(nodes[group])
            layer.rows[node] = Row(entry, group if level.is_own else None, findings.shade(group))
            layer.drawing[node] = _drawing(scene, findings, group, rows)
        layer.levels[len(findings)] = _level(scene, findings, owners, nodes, listed)
    return layer


def _clump_layer(scene: Scene, found: ClumpResult) -> Layer:
    columns = sorted(scene.telling_columns(CLUMP)[:LISTED_COLUMNS])
    layer = Layer(CLUMP, found.labels, entries.CLUMP_HEADINGS, columns)
    findings = scene.findings(CLUMP)
    members = _members(findings, listed := findings.ranked[: _most_listed(found)])
    described = entries.clump_entries(found, len(listed), columns)
    for (clump, rows), entry in zip(members.items(), described, strict=True):
        layer.rows[clump] = Row(entry, clump, findings.shade(clump))
        layer.drawing[clump] = _drawing(scene, findings, clump, rows)
    itself = np.arange(len(findings))
    layer.levels[len(findings)] = _level(scene, findings, itself, itself, listed)
    return layer


def make_layers(scene: Scene, clumps_first: bool) -> list[Layer]:
    """A search that found no clump has a layer only if nothing else would draw its field."""
    run, found = scene.run, scene.clumps
    groups = [_group_layer(scene, run)] if run else []
    clumps = [_clump_layer(scene, found)] if found and (found.n_clumps or not run) else []
    return clumps + groups if clumps_first else groups + clumps


def _ids(scene: Scene, input_rows: np.ndarray) -> list[str] | None:
    """If there is room for them. A point is known by its row in any case."""
    if (ids := scene.result.ids) is None:
        return None
    texts = np.where(ids.missing[input_rows], "", ids.values[input_rows].astype(str)).tolist()
    return texts if len(htmlsafe_json_dumps(texts)) <= MOST_ID_BYTES else None


def script_data(scene: Scene, layers: list[Layer]) -> dict[str, Any]:
    rows = scene.rows
    input_rows = scene.result.kept_rows[rows]
    return {
        "palette": [*PALETTE, *map(pale, PALETTE)],
        "grey": FIELD_GREY,
        "fullScale": FULL_SCALE,
        "fieldRadius": _radius(dot_area(len(rows))),
        "inputRows": _packed(input_rows, "<i4"),
        "ids": _ids(scene, input_rows),
        "panels": [_places(panel, rows) for panel in scene.panels],
        "layers": [
            {
                "kind": layer.kind,
                "parts": _packed(layer.parts[rows], "<i4"),
                "entries": layer.drawing,
                "levels": [layer.levels[count] for count in sorted(layer.levels)],
                "ownLevel": layer.own_level,
            }
            for layer in layers
        ],
    }
