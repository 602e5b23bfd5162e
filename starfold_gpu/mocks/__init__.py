"""Mock catalogues with known answers, to learn and to try things on."""
