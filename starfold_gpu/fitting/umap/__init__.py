"""UMAP: fuzzy weights, the initial layout, and its optimisation."""
