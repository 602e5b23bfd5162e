"""Many fits of one table, and what they say together."""
