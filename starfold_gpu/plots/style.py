"""What the figures share. No global setting of matplotlib is touched."""

from typing import Any

from starfold_gpu.results.words import printable

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, "#CC79A7", "#56B4E9", "#D9C900")
GREY, LIGHT_GREY = "#666666", "#C8C8C8"
LONGEST_LABEL = 48


def _as_text(text: str) -> dict[str, Any]:
    """A column's name is never mathematics or LaTeX."""
    short = text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 3] + "..."
    return {"text": printable(short), "parse_math": False, "usetex": False}


def labelled(ax: Any, title: str, x: str, y: str) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    ax.set_title(title, loc="left", fontsize="medium")
    ax.xaxis.label.set(**_as_text(x))
    ax.yaxis.label.set(**_as_text(y))
    ax.spines[["top", "right"]].set_visible(False)
    return ax
