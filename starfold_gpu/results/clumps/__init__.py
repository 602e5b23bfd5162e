"""What a search for clumps returns, and its tables and words."""
