"""The generation loop and the algorithms that run on it."""
