"""The effects in words."""

import math
from collections.abc import Callable

import numpy as np

from starfold_gpu.results.explaining.effects import ALPHA, Effects
from starfold_gpu.results.words import Rows

MOST_NAMED = 3
SMALLEST_EFFECT = 0.2  # that of a shift by half a sigma
SMALLEST_P = 1e-6  # of those that are quoted, as the formula is rough so far out
NOTHING = "no single column"

Marking = Callable[[str], str]


def _quoted(name: str) -> str:
    return f"`{name}`"


def _trait(effects: Effects, finding: int, index: int, mark: Marking) -> str:
    name, direction = mark(effects.columns[index].name), effects.direction[finding, index]
    if direction != "near":
        return f"{direction} {name}"
    spread = effects.spread[finding, index]
    decimals = min(max(-math.floor(math.log10(spread)), 0), 8) if spread > 0 else 3
    return f"{name} near {effects.median[finding, index]:.{decimals}f}"


def phrase(effects: Effects, finding: int, mark: Marking = _quoted) -> str:
    """Such as "high `mg_fe`, low `L_z`": the fitted columns with half the best effect or more."""
    sizes = effects.effect_size[finding]
    clear = [
        index
        for index in effects.ranking(finding)
        if effects.beyond_chance[finding, index] and not effects.columns[index].carried
    ]
    named = [index for index in clear if sizes[index] >= max(sizes[clear[0]] / 2, SMALLEST_EFFECT)]
    return ", ".join(_trait(effects, finding, i, mark) for i in named[:MOST_NAMED]) or NOTHING


def _evidence(effects: Effects, finding: int, index: int) -> str:
    p = effects.p_value[finding, index]
    chance = f"p < {SMALLEST_P:g}" if p < SMALLEST_P else f"p = {p:.2g}"
    size = effects.effect_size[finding, index]
    return f"{_trait(effects, finding, index, _quoted)} (effect {size:.2f}, {chance})"


def _listed(effects: Effects, finding: int, indices: list[int]) -> str:
    traits = ", ".join(_evidence(effects, finding, index) for index in indices[:MOST_NAMED])
    return f"{traits} and {len(indices) - MOST_NAMED} more" if indices[MOST_NAMED:] else traits


def _finding_notes(effects: Effects, kind: str, finding: int, marked: np.ndarray) -> list[str]:
    significant = [index for index in effects.ranking(finding) if marked[index]]
    follows, title, notes = effects.follows[finding], f"{kind.capitalize()} {finding}", []
    if own := [index for index in significant if not follows[index]]:
        traits = _listed(effects, finding, own)
        notes.append(f"{title} has {traits}, which no fit saw: that is independent evidence.")
    if doubtful := [index for index in significant if follows[index]]:
        followed = " and ".join(dict.fromkeys(follows[doubtful]))
        notes.append(
            f"{title} has {_listed(effects, finding, doubtful)}, but that may merely follow "
            f"{followed}, so it is no independent evidence."
        )
    return notes


def defining_rows(effects: Effects, kind: str, findings: np.ndarray) -> Rows:
    """A table of their phrases, if any of them has other rows to differ from."""
    if not np.isfinite(effects.effect_size).any():
        return []
    heading: Rows = [(kind.capitalize(), "Set apart by")]
    return heading + [(str(finding), phrase(effects, finding)) for finding in findings]


def evidence_notes(effects: Effects, kind: str, findings: np.ndarray) -> list[str]:
    """What the carried columns say of some findings. `kind` is "group" or "clump"."""
    if not np.isfinite(effects.p_value).any():
        return []
    marked = (effects.p_value <= ALPHA) & (effects.effect_size >= SMALLEST_EFFECT)
    if not (differing := marked.any(axis=1)).any():
        return [f"No carried column alone sets a {kind} clearly apart from the other rows."]
    notes = [note for own in findings for note in _finding_notes(effects, kind, own, marked[own])]
    if further := int(np.delete(differing, findings).sum()):
        notes.append(f"Carried columns set {further:,} more of the {kind}s apart: see explain.")
    return notes
