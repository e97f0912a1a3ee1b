"""Plots, tables and video."""
