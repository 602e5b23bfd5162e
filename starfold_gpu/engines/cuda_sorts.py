"""Kernels that spare a batch of rows the merge sort that CuPy gives any array that is not 1-D."""

from typing import Annotated

from starfold_gpu.engines.language import I64, i64, kernel


@kernel()
def tag_rows(row: int, place: int, keys: Annotated[I64, "row place"], bits: int) -> None:
    """Put its row's number above each key's `bits`, or take it off again.

    In between, one radix sort of all the keys sorts each row.
    """
    keys[row, place] ^= row << bits


@kernel()
def place_by_rank(
    row: int, place: int, keys: Annotated[I64, "row place"], ascending: Annotated[I64, "row place"]
) -> None:
    """Enumeration sort, for short rows: a key's place is how many come before it."""
    key, rank = keys[row, place], 0
    for other in range(keys.shape[1]):
        rival = keys[row, other]
        rank += i64(rival <= key if other < place else rival < key)
    ascending[row, rank] = key
