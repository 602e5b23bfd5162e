"""HDBSCAN: core distances, the spanning tree, and its cuts."""
