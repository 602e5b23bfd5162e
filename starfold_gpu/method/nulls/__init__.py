"""Structureless copies of a table."""
