"""Making environments, and checking them."""
