"""From episodes to fitness: seeds, scoring and observation statistics."""
