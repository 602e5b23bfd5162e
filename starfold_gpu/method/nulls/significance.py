"""How a statistic of the table is tested against those of its copies."""

from typing import Any


def monte_carlo_p(exceedances: Any, copies: int) -> Any:
    """The table counts as one more copy that reaches its own value, so p is never 0."""
    return (exceedances + 1) / (copies + 1)
