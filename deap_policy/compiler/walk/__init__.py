"""Runs a step's Python on values that are partly unknown, which leaves its graph behind."""
