"""Where fits are made, and how they are remembered."""
