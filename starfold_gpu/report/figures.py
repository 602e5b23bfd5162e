"""A report's still figures. They are embedded as PNG, so their size does not grow with the rows."""

import base64
import io
from collections.abc import Callable
from typing import Any, NamedTuple

from starfold_gpu.results.result import Result

INCHES, DOTS_PER_INCH = (4.5, 3.6), 160


class Figure(NamedTuple):
    image: str
    caption: str


def still(result: Result, draw: Callable[..., Any], caption: str) -> Figure:
    import matplotlib.figure

    figure, image = matplotlib.figure.Figure(INCHES, layout="constrained"), io.BytesIO()
    draw(result, figure.subplots())
    figure.savefig(image, format="png", dpi=DOTS_PER_INCH)
    return Figure(base64.b64encode(image.getvalue()).decode(), caption)
