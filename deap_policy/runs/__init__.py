"""Configured runs, their directories, and comparisons between them."""
