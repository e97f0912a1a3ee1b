"""Algorithms that carry a population from one generation to the next."""
