"""A reader for each family of catalogue files. `tables/files.py` chooses among them."""
