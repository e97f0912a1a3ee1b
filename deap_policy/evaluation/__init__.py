"""From weights to episodes, and from episodes to fitness."""
