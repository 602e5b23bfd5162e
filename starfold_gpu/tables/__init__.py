"""From files and arrays to a checked matrix."""
