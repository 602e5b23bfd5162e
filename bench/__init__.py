"""Benchmarks. Run each as `python -m bench.NAME`; docs/benchmarks.md has the results."""
