"""The `starfold-gpu` command."""
