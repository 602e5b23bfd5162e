"""What the figures share. No global setting of matplotlib is touched."""

from typing import Any

from starfold_gpu.results.words import printable

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PALETTE = (
    *(BLUE, ORANGE, GREEN, VERMILION, "#CC79A7", "#56B4E9", "#D9C900"),
    # For more findings than that palette has colours.
    *("#6A3D9A", "#8C510A", "#7CB518", "#B2124D", "#1B2A6B", "#00C2B8", "#F032C8"),
    *("#1E5C2A", "#FF8674", "#9C8CF5", "#7A7A00", "#3B4BF0", "#5C1A1B"),
)
GREY, LIGHT_GREY = "#666666", "#C8C8C8"
FIELD_GREY = "#A8ACB266"  # translucent, so that the field shows its density
PALE = 0.55  # of the way to white
LONGEST_LABEL = 48
AS_TEXT = {"parse_math": False, "usetex": False}  # a column's name is never mathematics or LaTeX


def shortened(text: str, longest: int = LONGEST_LABEL) -> str:
    text = printable(text)
    return text if len(text) <= longest else text[: longest - 3] + "..."


def pale(colour: str) -> str:
    channels = bytes.fromhex(colour.removeprefix("#"))
    return "#" + bytes(round(own + PALE * (255 - own)) for own in channels).hex()


def dot_area(count: int) -> float:
    """In square points, for `count` dots in a panel."""
    return min(max(15_000 / max(count, 1), 0.8), 14)


def labelled(ax: Any, title: str, x: str, y: str) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    ax.set_title(title, loc="left", fontsize="medium")
    ax.xaxis.label.set(text=x, **AS_TEXT)
    ax.yaxis.label.set(text=y, **AS_TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
