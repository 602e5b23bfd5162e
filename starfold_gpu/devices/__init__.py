"""Choosing an engine, and testing a GPU against the CPU before it is used."""
