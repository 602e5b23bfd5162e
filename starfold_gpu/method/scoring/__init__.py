"""The held-out score of a labelling."""
