"""Arithmetic, algebra, scaling and the k-d tree, which the other stages share."""
