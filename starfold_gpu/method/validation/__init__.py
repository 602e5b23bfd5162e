"""Tests of an answer that had no part in making it."""
