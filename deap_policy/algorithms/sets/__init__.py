"""Algorithms that end in a set of policies: a front of trade-offs, or a grid of behaviours."""
