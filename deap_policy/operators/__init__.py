"""Variation operators, and the state that steers them."""
