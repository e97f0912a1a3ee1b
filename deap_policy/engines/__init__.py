"""What plays episodes: the interface, the choice, and the engines themselves."""
