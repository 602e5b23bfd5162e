"""A report's figures. They are embedded as PNG, so their size does not grow with the rows."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from starfold_gpu.results.source import Source

LISTED = 30  # groups, clumps or classes
PANEL_INCHES, DOTS_PER_INCH = (5.0, 4.0), 150


class Panel(NamedTuple):
    image: str
    caption: str


def panel(result: Source, draw: Callable[..., Any], caption: str) -> Panel:
    from matplotlib.figure import Figure

    figure, image = Figure(PANEL_INCHES, layout="constrained"), io.BytesIO()
    draw(result, figure.subplots())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page has the name as text too
        figure.savefig(image, format="png", dpi=DOTS_PER_INCH)
    return Panel(base64.b64encode(image.getvalue()).decode(), caption)
