"""Small, dense groups among many field stars."""
