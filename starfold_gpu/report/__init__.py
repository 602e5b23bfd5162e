"""One HTML page that tells a run's story, and works offline."""
