"""Groups from many fits together: their parts, the borders of those, and how they join."""
