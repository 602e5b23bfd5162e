"""Small, dense groups among many field stars. docs/clumps.md describes the method."""
