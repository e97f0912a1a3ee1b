"""Policies in forms that need none of this library."""
