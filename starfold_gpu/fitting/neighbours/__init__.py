"""Nearest neighbours, exact or approximate, and their graph."""
