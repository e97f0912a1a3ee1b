"""Derives machine code from an environment's own `step`. `deriving.derive` is the way in."""
