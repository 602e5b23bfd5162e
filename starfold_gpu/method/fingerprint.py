"""The digest by which a result knows its table."""

import hashlib

import numpy as np


def fingerprint(matrix: np.ndarray) -> str:
    digest = hashlib.sha256(str(matrix.shape).encode())
    digest.update(np.ascontiguousarray(matrix, "<f8").data)
    return digest.hexdigest()
