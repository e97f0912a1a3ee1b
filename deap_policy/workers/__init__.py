"""Processes and clusters that play episodes."""
