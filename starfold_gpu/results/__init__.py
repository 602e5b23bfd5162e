"""What a run returns, and how it is saved."""
